//! Reads Fashion-MNIST, or MNIST, from files in the IDX format.

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use std::io::Read;
use std::path::Path;

pub const SIDE: usize = 28;
pub const PIXELS: usize = SIDE * SIDE;
const CLASSES: u8 = 10;

/// More than the largest file of either set unpacks to.
const MAX_BYTES: u64 = 1 << 30;

pub struct Samples {
    pub pixels: Vec<u8>,
    pub labels: Vec<u8>,
}

/// The bytes of the file `name`, packed or not, whose items each have the shape `item`.
fn items(folder: &Path, name: &str, item: &[usize]) -> Result<Vec<u8>> {
    let Some(path) =
        [name.into(), format!("{name}.gz")].map(|name| folder.join(name)).into_iter().find(|path| path.is_file())
    else {
        bail!(
            "{} has no {name}.gz; install Debian's dataset-fashion-mnist, or name a folder with --data",
            folder.display()
        );
    };
    let unreadable = || format!("cannot read {}", path.display());
    let mut bytes = std::fs::read(&path).with_context(unreadable)?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let packed = std::mem::take(&mut bytes);
        GzDecoder::new(&packed[..]).take(MAX_BYTES).read_to_end(&mut bytes).with_context(unreadable)?;
    }
    // The type and the rank, the number of items, and their shape.
    let (header, elements) = bytes.split_at(bytes.len().min(4 * (2 + item.len())));
    let words: Vec<usize> = header.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word) as usize).collect();
    let count = elements.len() / item.iter().product::<usize>();
    let whole = count > 0 && words == [&[0x801 + item.len(), count], item].concat();
    ensure!(
        whole,
        "{} is cut short, or does not hold bytes in the IDX format with items of shape {item:?}",
        path.display()
    );
    Ok(elements.to_vec())
}

impl Samples {
    /// `part` is `train` or `t10k`.
    pub fn load(folder: &Path, part: &str) -> Result<Samples> {
        let pixels = items(folder, &format!("{part}-images-idx3-ubyte"), &[SIDE, SIDE])?;
        let labels = items(folder, &format!("{part}-labels-idx1-ubyte"), &[])?;
        let images = pixels.len() / PIXELS;
        ensure!(images == labels.len(), "`{part}` has {images} images, but {} labels", labels.len());
        ensure!(labels.iter().all(|&label| label < CLASSES), "`{part}` has a label above {}", CLASSES - 1);
        Ok(Samples { pixels, labels })
    }

    /// Makes these the samples of `all` at `positions`.
    pub fn pick(&mut self, all: &Samples, positions: &[usize]) {
        self.pixels.clear();
        positions.iter().for_each(|&at| self.pixels.extend_from_slice(&all.pixels[at * PIXELS..][..PIXELS]));
        self.labels.clear();
        self.labels.extend(positions.iter().map(|&at| all.labels[at]));
    }
}

//! Saving arrays, and replacing files.

use crate::{TYPES, assert_fails, assert_same, counting, fixture};
use lanevm::files::{self, Reader, load, save};
use lanevm::{Array, DType};
use std::fs;

#[test]
fn an_npy_file_has_the_bytes_that_numpy_writes() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["scalar.npy", "empty.npy", "vector.npy", "version1.npy"] {
        let path = folder.path().join(name);
        save(&path, &[("x", &load(fixture(name)).unwrap())]).unwrap();
        assert_eq!(fs::read(path).unwrap(), fs::read(fixture(name)).unwrap(), "{name}");
    }
}

#[test]
fn an_archive_keeps_names_order_and_types() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("all.NPZ");
    let arrays = TYPES.map(|(dtype, key)| (format!("größe {key}"), counting(&[3, 2], dtype)));
    save(&path, &arrays.each_ref().map(|(name, array)| (name.as_str(), array))).unwrap();
    let mut reader = Reader::open(&path).unwrap();
    assert_eq!(reader.names(), arrays.each_ref().map(|(name, _)| name.as_str()));
    arrays.iter().for_each(|(name, array)| assert_same(&reader.read(name).unwrap(), array));

    save(&path, &[]).unwrap();
    assert!(Reader::open(&path).unwrap().names().is_empty());
}

#[test]
fn a_failure_keeps_the_old_file_and_leaves_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let (path, good) = (folder.path().join("x.npz"), counting(&[2], DType::F32));
    fs::write(&path, "old").unwrap();
    let too_many_axes = Array::zeros(DType::U8, [1; 65]).unwrap();
    assert_fails(save(&path, &[("a", &good), ("b", &too_many_axes)]), "more than 64 axes");
    assert_fails(save(&path, &[("a", &counting(&[2], DType::BF16))]), "`a` is bf16, which NumPy lacks");
    assert_fails(save(&path, &[("a", &good), ("a", &good)]), "two arrays are named `a`");
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_path_is_checked_without_writing() {
    let folder = tempfile::tempdir().unwrap();
    let check = |name: &str, count: usize| {
        files::check_save(folder.path().join(name), &[("a", DType::F32), ("b", DType::U8)][..count])
    };
    check("x.npy", 1).unwrap();
    assert_fails(check("x.npy", 2), "an .npy file holds one array; use .npz for `a`, `b`");
    assert_fails(check("x.png", 2), "a .png file holds one array");
    assert_fails(check("x", 1), "must end in .npy, .npz, .safetensors, .csv, .tsv, .png or .wav");
    assert_fails(check("absent/x.npy", 1), "there is no directory");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn permissions_are_ordinary_or_kept_and_links_are_followed() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [ordinary, file, link] = ["ordinary", "file", "link"].map(|name| folder.path().join(name));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&ordinary, "").unwrap();
    symlink("file", &link).unwrap();
    files::replace(&link, b"first").unwrap();
    assert_eq!(mode(&file), mode(&ordinary));

    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    files::replace(&link, b"second").unwrap();
    assert_eq!((mode(&file), fs::read(&file).unwrap(), link.is_symlink()), (0o640, b"second".into(), true));

    fs::set_permissions(&file, fs::Permissions::from_mode(0o440)).unwrap();
    assert_fails(files::replace(&file, b"third"), "it is read-only");
}

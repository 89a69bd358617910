//! WAV files.

use crate::{assert_fails, assert_same, counting, fixture, open, through};
use lanevm::files::{Options, Reader};
use lanevm::{Array, DType};

const STEREO: &str = "[[0, -1], [0.5, -0.25], [0.125, 0.75]]";

fn read(bytes: &[u8]) -> lanevm::Result<Array> {
    open("s.wav", bytes, &Options::new())?.read_whole()
}

#[test]
fn each_kind_is_read_as_libsndfile_wrote_it() {
    let kinds = ["pcm_u8", "pcm_16", "pcm_24", "extensible", "float"].map(|name| (name, DType::F32));
    for (name, dtype) in kinds.into_iter().chain([("pcm_32", DType::F64), ("double", DType::F64)]) {
        let mut reader = Reader::open(fixture(&format!("{name}.wav"))).unwrap();
        assert_eq!(reader.names(), [name, "sample_rate"]);
        assert_same(&reader.read(name).unwrap(), &Array::parse(STEREO, dtype).unwrap());
        assert_same(&reader.read("sample_rate").unwrap(), &"8000".parse().unwrap());
    }
}

/// A sound of one channel and 8 bits.
fn telephone(code: u8, samples: &[u8]) -> Vec<u8> {
    let fields = [code, 0, 1, 0, 0x40, 0x1f, 0, 0, 0x40, 0x1f, 0, 0, 1, 0, 8, 0];
    [b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0", &fields[..], b"data", &(samples.len() as u32).to_le_bytes(), samples].concat()
}

#[test]
fn a_law_and_mu_law_give_the_levels_of_g_711() {
    let levels = |levels: [i16; 4]| Array::from(levels.map(|level| f32::from(level) / 32768.0).to_vec());
    assert_same(&read(&telephone(6, &[0xd5, 0x55, 0xaa, 0x2a])).unwrap(), &levels([8, -8, 32256, -32256]));
    assert_same(&read(&telephone(7, &[0xff, 0x7e, 0x80, 0x00])).unwrap(), &levels([0, -8, 32124, -32124]));
    assert_fails(read(&telephone(2, &[0; 4])), "its samples are compressed");

    let found = Reader::open(fixture("ulaw.wav")).unwrap().read_whole().unwrap();
    // What libsndfile reads from it.
    let wanted = [0, 32124, 16764, -8316, 4092, 24956].map(|level: i16| f32::from(level) / 32768.0);
    assert_same(&found, &Array::from_vec(wanted.to_vec(), [3, 2]).unwrap());
}

#[test]
fn odd_chunks_and_unknown_lengths_are_read_and_damage_is_not() {
    let (whole, wanted) = (std::fs::read(fixture("pcm_16.wav")).unwrap(), Array::parse(STEREO, DType::F32).unwrap());
    let (head, data) = whole.split_at(36);
    assert_same(&read(&[head, b"LIST\x03\0\0\0abc\0", data, b"id3 \0\0\0\0"].concat()).unwrap(), &wanted);
    for claim in [0, 0x7fff_0000, 0x7fff_f000, 0x7fff_ffff, 0x8000_0000, 0xffff_ffdb, u32::MAX] {
        // A writer may be stopped within a frame, or add its tags at the end.
        for end in [&b""[..], b"\x01", b"LIST\x04\0\0\0INFO"] {
            assert_same(&read(&[head, b"data", &claim.to_le_bytes(), &data[8..], end].concat()).unwrap(), &wanted);
        }
    }
    assert_eq!(read(&[head, b"data\0\0\0\0LIST\x04\0\0\0INFO"].concat()).unwrap().shape(), [0, 2]);
    assert_fails(
        read(&[head, b"data\0\0\0\x40", &data[8..]].concat()),
        "its samples take 1073741824 bytes, but it has 12",
    );
    assert_fails(read(&[head, b"data\x07\0\0\0", &data[8..]].concat()), "no whole number of frames");
    (1..whole.len()).for_each(|len| assert_fails(read(&whole[..len]), "short"));
}

#[test]
fn what_is_written_reads_back() {
    let (stereo, rate) = (Array::parse(STEREO, DType::F32).unwrap(), "22050".parse().unwrap());
    let (mut reader, warnings) = through("s.wav", &[("sample_rate", &rate), ("x", &stereo)], Options::new()).unwrap();
    assert_same(&reader.read_whole().unwrap(), &stereo);
    assert_same(&reader.read("sample_rate").unwrap(), &rate);
    assert_eq!(warnings, "");

    let (mut reader, _) = through("s.wav", &[("x", &vec![i16::MIN, 16384].into())], Options::new()).unwrap();
    assert_same(&reader.read_whole().unwrap(), &vec![-1.0_f32, 0.5].into());
    assert_same(&reader.read("sample_rate").unwrap(), &"44100".parse().unwrap());

    let (mut reader, warnings) = through("s.wav", &[("x", &vec![0.5, -3.0].into())], Options::new()).unwrap();
    assert_same(&reader.read_whole().unwrap(), &vec![0.5_f32, -3.0].into());
    assert!(warnings.starts_with("1 sample(s) of `x` lie outside -1 to 1"), "{warnings}");
}

#[test]
fn what_is_no_sound_is_refused() {
    let save = |arrays: &[(&str, &Array)]| through("s.wav", arrays, Options::new());
    let mono = counting(&[4], DType::F32);
    assert_fails(save(&[("x", &counting(&[4], DType::I64))]), "`x` is i64, but a sound is floats");
    assert_fails(save(&[("x", &counting(&[2, 100], DType::F32))]), "but a sound is [frames] or [frames, channels]");
    assert_fails(save(&[("x", &mono), ("y", &mono)]), "holds one array");
    assert_fails(save(&[("x", &mono), ("sample_rate", &"0.5".parse().unwrap())]), "one positive whole number");
}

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
    assert_fails(Reader::open(fixture("ulaw.wav")), "its samples are compressed");
}

#[test]
fn odd_chunks_and_unknown_lengths_are_read_and_damage_is_not() {
    let (whole, wanted) = (std::fs::read(fixture("pcm_16.wav")).unwrap(), Array::parse(STEREO, DType::F32).unwrap());
    let (head, data) = whole.split_at(36);
    assert_same(&read(&[head, b"LIST\x03\0\0\0abc\0", data, b"id3 \0\0\0\0"].concat()).unwrap(), &wanted);
    assert_same(&read(&[head, b"data\xff\xff\xff\xff", &data[8..]].concat()).unwrap(), &wanted);
    assert_same(&read(&[head, b"data\0\0\0\0", &data[8..]].concat()).unwrap(), &wanted);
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

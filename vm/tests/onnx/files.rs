//! Loading: what is refused, damage, external data, and the files that follow from the tables.

use crate::notation::{args, arrays, file, graph, load, run};
use lanevm::onnx::Model;
use lanevm::{ErrorKind, Vm};
use lanevm_onnx::proto::{self, Entry};
use prost::Message;
use std::path::Path;
use std::{env, fs};

const CLASSIFIER: &str = "x f32[batch,2]
    hidden = Gemm x [[1.0,-1.0,0.5],[-1.0,1.0,0.5]] [0.0,0.0,-1.0]
    active = Relu hidden
    scores = Softmax active
    label = ArgMax scores axis=1 keepdims=0
    scores f32[batch,3]; label i64[batch]";

/// Checks a file of the repository. `LANEVM_BLESS=1` writes it instead.
fn check_generated(name: &str, generate: impl FnOnce(&[u8]) -> Vec<u8>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    let present = fs::read(&path).unwrap_or_default();
    let fresh = generate(&present);
    match env::var_os("LANEVM_BLESS") {
        Some(_) => fs::write(path, fresh).unwrap(),
        None => assert!(present == fresh, "{name} is out of date; LANEVM_BLESS=1 refreshes it"),
    }
}

#[test]
fn the_manual_lists_the_operators() {
    check_generated("../docs/onnx.md", |page| {
        let (before, rest) = str::from_utf8(page).unwrap().split_once("| Family |").unwrap();
        format!("{before}{}\n{}", lanevm_onnx::reference(), rest.split_once("\n\n").unwrap().1).into_bytes()
    });
}

#[test]
fn the_example_is_the_model_above() {
    check_generated("examples/models/classifier.onnx", |_| file(18, graph(CLASSIFIER, &[])).encode_to_vec());
}

#[test]
fn everything_unsupported_is_listed_at_once() {
    let text = "x f32[2]; words 8[2]
        a = StringSplit x
        b = vendor.Fused a
        c = StringSplit b
        d = Relu c slope=2
        e = Cast d to=17
        y = If true then_branch=@0 else_branch=@0
        y";
    let error = load(&file(18, graph(text, &[graph("\ninner = ImageDecoder x\ninner", &[])]))).unwrap_err();
    let expected = "the model needs what is not supported:
  the operator StringSplit: node `a`, node `c`
  the operator vendor.Fused: node `b`
  the attribute `slope` of Relu: node `d`
  the element type float8e4m3fn: node `e`
  the operator ImageDecoder: node `inner`, node `inner`
  the element type string: input `words`";
    assert_eq!((error.kind(), error.to_string()), (ErrorKind::Unsupported, expected.into()));
    for opset in [6, 28] {
        assert_eq!(load(&file(opset, graph(CLASSIFIER, &[]))).unwrap_err().kind(), ErrorKind::Unsupported);
    }
}

#[test]
fn a_model_that_breaks_the_rules_is_an_error() {
    for (nodes, expected) in [
        ("y = Add x z", "node `y` (Add): `z` is no input, and no node gives it"),
        ("y = Add x", "node `y` (Add): it cannot have 1 inputs"),
        ("y = Add x _", "node `y` (Add): input 2 is missing"),
        ("y = Add x 1", "node `y` (Add): its inputs must have one type, not f32 and i64"),
        ("y = Softmax x axis=1.0", "node `y` (Softmax): the attribute `axis` must be of the kind Int"),
        ("y = Softmax x axis=3", "node `y` (Softmax): axis 3 is out of range for rank 1"),
        ("y = Relu x\ny = Relu x", "node `y` (Relu): `y` is defined twice"),
        ("y = Shape x", "output `y`: it is declared as f32, but its node gives i64"),
    ] {
        let model = load(&file(18, graph(&format!("x f32[2]\n{nodes}\ny f32[2]"), &[]))).unwrap();
        assert_eq!(run(&Vm::new(), &model, &["[1,2]"]), expected);
    }
}

#[test]
fn a_cut_file_is_an_error() {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), file(18, graph(CLASSIFIER, &[])).encode_to_vec());
    let path = folder.path().join("cut.onnx");
    for length in 0..bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        let error = Model::open(&path).unwrap_err();
        assert!(error.kind() == ErrorKind::File && error.to_string().contains("cut.onnx"), "{length}: {error}");
    }
}

#[test]
fn a_changed_byte_never_panics() {
    let (vm, bytes) = (
        Vm::builder().engine(lanevm::Engine::Interpreter).build().unwrap(),
        file(18, graph(CLASSIFIER, &[])).encode_to_vec(),
    );
    let inputs = arrays(&Model::from_bytes(&bytes).unwrap(), &["[[1,2]]"]);
    let outcomes = (0..bytes.len()).flat_map(|at| [1, 4, 0x80].map(|flip| (at, flip))).map(|(at, flip)| {
        let mut changed = bytes.clone();
        changed[at] ^= flip;
        Model::from_bytes(&changed).and_then(|model| vm.run_model(&model, args(&inputs))).is_ok()
    });
    assert!((1..bytes.len()).contains(&outcomes.filter(|&ran| ran).count()));
}

#[test]
fn weights_larger_than_the_read_buffer_arrive_whole() {
    let weights: Vec<i64> = (0..9000).collect();
    let list = serde_json::to_string(&weights).unwrap();
    let (folder, mut large) =
        (tempfile::tempdir().unwrap(), file(18, graph(&format!("x i64[]\ny = Add x {list}\ny"), &[])));
    large.graph.as_mut().unwrap().name = "after the weights".into();
    fs::write(folder.path().join("large.onnx"), large.encode_to_vec()).unwrap();
    let outputs = Vm::new().run_model(&Model::open(folder.path().join("large.onnx")).unwrap(), (0_i64,)).unwrap();
    assert_eq!(outputs["y"].as_slice::<i64>().unwrap(), weights);
}

/// A model whose one weight is in another file.
fn placed(location: &str, offset: &str) -> proto::Model {
    let mut graph = graph("x f32[2]\ny = Add x [0.0,0.0]\ny", &[]);
    let entry = |(key, value): (&str, &str)| Entry { key: key.into(), value: value.into() };
    let stored = &mut graph.initializers[0];
    stored.header.external = [("location", location), ("offset", offset)].map(entry).into();
    (stored.raw, stored.header.is_external) = (None, true);
    file(18, graph)
}

#[test]
fn external_data_stays_inside_the_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, weights) = (root.path().join("model"), [9.0_f32, 1.0, 2.0].map(f32::to_le_bytes).concat());
    fs::create_dir_all(folder.join("parts")).unwrap();
    fs::write(folder.join("parts/weights"), &weights).unwrap();
    fs::write(root.path().join("outside"), &weights).unwrap();
    let outcome = |location: &str, offset: &str| {
        fs::write(folder.join("m.onnx"), placed(location, offset).encode_to_vec()).unwrap();
        Model::open(folder.join("m.onnx"))
            .map_or_else(|error| error.to_string(), |model| run(&Vm::new(), &model, &["[1,1]"]))
    };
    assert_eq!(outcome("parts/weights", "4"), "[2. 3.]");
    assert!(outcome("parts/weights", "8").ends_with("`parts/weights` is cut short: it has 12 bytes"));
    assert!(outcome("absent", "0").contains("cannot read its data from `absent`"));
    assert!(outcome("parts", "0").ends_with("is not a plain file"));
    for location in ["../outside", root.path().join("outside").to_str().unwrap()] {
        assert!(outcome(location, "0").ends_with("which is outside the model's folder"));
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../outside", folder.join("link")).unwrap();
        assert!(outcome("link", "0").contains("a link that leads outside"));
    }
    assert!(load(&placed("parts/weights", "0")).unwrap_err().to_string().ends_with("must be opened by its path"));
}

/// The Hugging Face client links each file of a snapshot to a blob of its repository, which may be a link to a shared one.
#[cfg(unix)]
#[test]
fn external_data_is_followed_into_a_hub_cache_and_no_further() {
    let root = tempfile::tempdir().unwrap();
    let place = |name: &str| {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        _ = fs::remove_file(&path);
        path
    };
    let link = |name: &str, target: &str| std::os::unix::fs::symlink(root.path().join(target), place(name)).unwrap();
    for name in ["repo/blobs/bb", "blobs/cc/cc01", "repo/secret", "other/blobs/dd", "real/weights", "real/secret"] {
        fs::write(place(name), [1.0_f32, 2.0].map(f32::to_le_bytes).concat()).unwrap();
    }
    for name in ["repo/blobs/aa", "real/m.onnx"] {
        fs::write(place(name), placed("weights", "0").encode_to_vec()).unwrap();
    }
    link("repo/blobs/shared", "blobs/cc/cc01");
    link("repo/blobs/stray", "repo/secret");
    let is_read = |model: &str, data: &str| {
        link("repo/snapshots/main/onnx/m.onnx", model);
        link("repo/snapshots/main/onnx/weights", data);
        let opened = Model::open(root.path().join("repo/snapshots/main/onnx/m.onnx"));
        opened
            .map(|model| assert_eq!(run(&Vm::new(), &model, &["[1,1]"]), "[2. 3.]"))
            .map_err(|error| assert!(error.to_string().contains("a link that leads outside"), "{error}"))
            .is_ok()
    };
    assert!(is_read("repo/blobs/aa", "repo/blobs/bb") && is_read("real/m.onnx", "real/weights"));
    for data in ["repo/secret", "repo/blobs/stray", "other/blobs/dd", "real/weights", "repo/blobs/shared"] {
        assert!(!is_read("repo/blobs/aa", data), "{data}");
    }
    assert!(!is_read("real/m.onnx", "real/secret") && !is_read("real/m.onnx", "repo/blobs/bb"));
    fs::write(place("blobs/.huggingface-shared-blobs"), "1\n").unwrap();
    assert!(is_read("repo/blobs/aa", "repo/blobs/shared"));
}

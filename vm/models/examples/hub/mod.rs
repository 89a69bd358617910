//! Finds a model's files in a folder, or fetches them from Hugging Face once.

use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};
use ureq::tls::{RootCerts, TlsConfig};

/// For a server to answer at all, and for the whole of a file.
const PATIENCE: [Duration; 2] = [Duration::from_secs(120), Duration::from_secs(3600)];

/// The path of `file` in `model`, which is a folder, or a name on Hugging Face such as `distilbert/distilgpt2`.
pub fn file(model: &str, file: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(file));
    }
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_name = model.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name));
    ensure!(is_name, "`{model}` is neither a folder nor a name such as distilbert/distilgpt2");

    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or(env::home_dir().map(|home| home.join(".cache")));
    let folder = cache.context("there is no cache folder; set XDG_CACHE_HOME")?.join("lanevm/models").join(model);
    let path = folder.join(file);
    if !path.exists() {
        let server = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let url = format!("{server}/{model}/resolve/main/{file}");
        eprintln!("Fetching {url} into {}", folder.display());
        download(&url, &folder, &path).with_context(|| format!("cannot fetch {url}"))?;
    }
    Ok(path)
}

/// The file appears only once it is whole.
#[allow(deprecated, reason = "the other provider takes minutes to build, and these files are public")]
fn download(url: &str, folder: &Path, path: &Path) -> Result<()> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let [answer, whole] = PATIENCE.map(Some);
    let settings = ureq::Agent::config_builder().tls_config(tls.build()).timeout_connect(answer).timeout_global(whole);
    let response = settings.build().new_agent().get(url).call()?;
    fs::create_dir_all(folder)?;
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut response.into_body().into_reader(), &mut partial)?;
    partial.persist(path)?;
    Ok(())
}

/// The `config.json` of `model`.
pub fn config(model: &str) -> Result<serde_json::Value> {
    let path = file(model, "config.json")?;
    let parsed = fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    parsed.with_context(|| format!("cannot read {}", path.display()))
}

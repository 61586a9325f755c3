//! `cargo headers` generates include/ from src/capi. With `--check` it only fails if include/ differs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::ExitCode;

struct Header {
    path: &'static str,
    /// A source file goes to the first header all of whose words are in the file's path.
    words: &'static [&'static str],
    includes: &'static [&'static str],
    /// The prefix of the opaque objects that this header declares.
    handles: Option<&'static str>,
    /// What cbindgen cannot express.
    text: &'static str,
}

const fn header(path: &'static str, words: &'static [&'static str], includes: &'static [&'static str]) -> Header {
    Header { path, words, includes, handles: None, text: "" }
}

const MAIN: &str = "oneapi/dnnl/dnnl.h";
const CONFIG: &str = "oneapi/dnnl/dnnl_config.h";
const TYPES: &str = "oneapi/dnnl/dnnl_types.h";
const DEBUG: &str = "oneapi/dnnl/dnnl_debug.h";
const UKERNEL_TYPES: &str = "oneapi/dnnl/dnnl_ukernel_types.h";
const LEGACY_TYPES: &str = "mkldnn_types.h";
const LEGACY_VERSION: &str = "mkldnn_version.h";

const HEADERS: [Header; 11] = [
    header(LEGACY_VERSION, &["mkldnn/types/version.rs"], &[LEGACY_TYPES]),
    Header { handles: Some("mkldnn_"), text: LEGACY_TEXT, ..header(LEGACY_TYPES, &["mkldnn/types/"], &[]) },
    header("mkldnn_debug.h", &["mkldnn/names.rs"], &[LEGACY_TYPES]),
    header("mkldnn.h", &["mkldnn/"], &[LEGACY_TYPES, LEGACY_VERSION]),
    header("oxidnn.h", &["oxidnn"], &[MAIN]),
    Header { text: UKERNEL_TEXT, ..header(UKERNEL_TYPES, &["ukernel", "types"], &[TYPES]) },
    header("oneapi/dnnl/dnnl_ukernel.h", &["ukernel"], &[MAIN, UKERNEL_TYPES]),
    Header { text: CONFIG_TEXT, ..header(CONFIG, &["types/config.rs"], &[]) },
    Header { handles: Some("dnnl_"), text: TYPES_TEXT, ..header(TYPES, &["types/"], &[CONFIG]) },
    header(DEBUG, &["names.rs"], &[TYPES]),
    header(MAIN, &[], &[TYPES]),
];

/// oneDNN's other paths, each of which includes one header of ours.
const ALIASES: [(&str, &str); 8] = [
    ("dnnl.h", MAIN),
    ("dnnl_config.h", CONFIG),
    ("dnnl_debug.h", DEBUG),
    ("dnnl_types.h", TYPES),
    ("dnnl_version.h", CONFIG),
    ("oneapi/dnnl/dnnl_common.h", MAIN),
    ("oneapi/dnnl/dnnl_common_types.h", TYPES),
    ("oneapi/dnnl/dnnl_version.h", CONFIG),
];

const CONFIG_TEXT: &str = r#"
#include <stddef.h>
#include <stdint.h>

#define DNNL_API
#define DNNL_DEPRECATED __attribute__((deprecated))
"#;

const LEGACY_TEXT: &str = r#"#include <stddef.h>
#include <stdint.h>

#define MKLDNN_API
#define MKLDNN_DEPRECATED __attribute__((deprecated))
#define MKLDNN_VERSION_HASH "oxidnn"

/// The most axes of a tensor.
#define TENSOR_MAX_DIMS 12
"#;

const UKERNEL_TEXT: &str = "
#ifndef DNNL_EXPERIMENTAL_UKERNEL
#define DNNL_EXPERIMENTAL_UKERNEL
#endif
";

const TYPES_TEXT: &str = "
/// In place of a buffer: none yet.
#define DNNL_MEMORY_NONE (NULL)
/// In place of a buffer: one that the memory object allocates and frees.
#define DNNL_MEMORY_ALLOCATE ((void *)SIZE_MAX)

/// Values that are known only at execution.
#define DNNL_RUNTIME_DIM_VAL INT64_MIN
#define DNNL_RUNTIME_SIZE_VAL ((size_t)INT64_MIN)
#define DNNL_RUNTIME_S32_VAL INT32_MIN
#define DNNL_RUNTIME_F32_VAL (__builtin_nanf(\"0xd0\"))

/// Marks an argument number as one of the post-op at `index`.
#define DNNL_ARG_ATTR_MULTIPLE_POST_OP(index) (((index) + 1) * DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE)
";

/// The files below `root`, by their path from it.
fn files(root: &Path) -> BTreeMap<String, String> {
    let (mut found, mut pending) = (BTreeMap::new(), Vec::from_iter(root.exists().then(|| root.to_path_buf())));
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            found.insert(path.strip_prefix(root).unwrap().display().to_string(), fs::read_to_string(&path).unwrap());
        }
    }
    found
}

/// A file's items with `c_enums!` unwrapped, and without what may only start a file or would lead to other files.
fn items(source: &str) -> String {
    let mut in_enums = false;
    let kept = source.lines().filter(|&line| {
        let is_wrapper = line == if in_enums { "}" } else { "c_enums! {" };
        in_enums ^= is_wrapper;
        let is_module = line.ends_with(';') && line.split(' ').take(2).any(|word| word == "mod");
        !(is_wrapper || is_module || ["//!", "#![", "#[macro_use]"].iter().any(|start| line.starts_with(start)))
    });
    kept.flat_map(|line| [line, "\n"]).collect()
}

fn generate(header: &Header, source: &str, mut config: cbindgen::Config) -> String {
    let is_c_name = |name: &str| {
        ["dnnl_", "mkldnn_", "const_mkldnn_", "oxidnn_"].iter().any(|start| name.to_lowercase().starts_with(start))
    };
    let words: Vec<_> =
        source.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    for item in words
        .windows(3)
        .filter(|item| item[0] == "pub" && ["enum", "struct", "union", "type", "const"].contains(&item[1]))
    {
        if is_c_name(item[2]) { &mut config.export.include } else { &mut config.export.exclude }.push(item[2].into());
    }

    let handles: BTreeSet<String> = config.export.rename.values().cloned().collect();
    let mut preamble: String = header.includes.iter().map(|path| format!("#include \"{path}\"\n")).collect();
    preamble += header.text;
    for name in handles.iter().filter(|name| header.handles.is_some_and(|prefix| name.starts_with(prefix))) {
        preamble += &format!("\ntypedef struct {name}* {name}_t;\ntypedef const struct {name}* const_{name}_t;\n");
    }
    config.after_includes = Some(preamble);
    config.include_guard = Some(header.path.to_uppercase().replace(['/', '.'], "_"));

    let file = tempfile::Builder::new().suffix(".rs").tempfile().unwrap();
    fs::write(&file, source).unwrap();
    let mut bytes = Vec::new();
    cbindgen::Builder::new().with_config(config).with_src(&file).generate().unwrap().write(&mut bytes);
    handles.iter().fold(String::from_utf8(bytes).unwrap(), |text, name| {
        let text = text.replace(&format!("const {name} *"), &format!("const_{name}_t "));
        text.replace(&format!("{name} *"), &format!("{name}_t "))
    })
}

fn main() -> ExitCode {
    let home = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (root, config) = (home.join("../.."), cbindgen::Config::from_file(home.join("../../cbindgen.toml")).unwrap());
    let mut sources: BTreeMap<usize, String> = BTreeMap::new();
    for (path, source) in files(&root.join("src/capi")) {
        let index = HEADERS.iter().position(|header| header.words.iter().all(|word| path.contains(word))).unwrap();
        *sources.entry(index).or_default() += &items(&source);
    }
    let mut expected = BTreeMap::new();
    for (index, source) in sources {
        expected.insert(HEADERS[index].path.to_string(), generate(&HEADERS[index], &source, config.clone()));
    }
    for (path, target) in ALIASES {
        expected.insert(path.into(), format!("{}\n\n#include \"{target}\"\n", config.header.as_ref().unwrap()));
    }

    let include = root.join("include");
    if std::env::args().nth(1).is_none() {
        for (path, text) in &expected {
            fs::create_dir_all(include.join(path).parent().unwrap()).unwrap();
            fs::write(include.join(path), text).unwrap();
        }
    }
    let found = files(&include);
    let stale: BTreeSet<_> =
        expected.keys().chain(found.keys()).filter(|&path| expected.get(path) != found.get(path)).collect();
    if stale.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("in include/, {stale:?} are stale: run `cargo headers`, and delete what it does not write");
    ExitCode::FAILURE
}

//! CSV and TSV files as people save them.

use crate::{TYPES, assert_fails, assert_same, counting, open, through};
use lanevm::files::{BlankLines, Options};
use lanevm::{Array, DType};

fn dtype(name: &str) -> DType {
    TYPES.iter().map(|row| row.0).find(|dtype| dtype.name() == name).unwrap()
}

fn with_setting(options: Options, setting: &str) -> Options {
    let (name, value) = setting.split_once(' ').unwrap();
    match name {
        "delimiter" => options.delimiter(value.parse().unwrap_or(' ')),
        "decimal_mark" => options.decimal_mark(value.parse().unwrap()),
        "header_line" => options.header_line(value.parse().unwrap()),
        "first_line" => options.first_line(value.parse().unwrap()),
        "blank_lines" => options.blank_lines(if value == "skip" { BlankLines::Skip } else { BlankLines::Missing }),
        _ => options.last_line(value.parse().unwrap()),
    }
}

#[test]
fn the_cases_are_read_as_they_state() {
    let mut differences = Vec::new();
    for case in include_str!("tables.txt").split("\n== ").skip(1) {
        let (title, rest) = case.split_once('\n').unwrap();
        let options = title.split(" | ").skip(1).fold(Options::new(), with_setting);
        let mut parts = rest.split("-> ");
        let file = parts.next().unwrap().replace("\\t", "\t").replace("\\r", "\r").replace("\\u{a0}", "\u{a0}");
        for expectation in parts.map(str::trim) {
            let (key, wanted) = expectation.split_once(" ! ").or(expectation.split_once(" = ")).unwrap();
            let found = open("table.csv", file.as_bytes(), &options).and_then(|mut reader| match key.split_once(':') {
                Some((key, name)) => reader.read_as(key, dtype(name)),
                None if key == "*" => reader.read_whole(),
                None => reader.read(key),
            });
            let describe = |array: &Array| format!("{array:?} {:?} {array}", array.as_bytes());
            let found = found.map_or_else(|error| error.to_string(), |array| describe(&array));
            let wanted = match wanted.split_once(' ').filter(|_| !expectation.contains(" ! ")) {
                Some((name, values)) => describe(&Array::parse(values, dtype(name)).unwrap()),
                None => wanted.into(),
            };
            differences.extend((!found.contains(&wanted)).then(|| format!("{title}: {expectation}\n  {found}")));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// Every combination of the ways in which one table may be saved.
#[test]
fn an_ordinary_file_gives_the_clean_files_result() {
    let cells = [
        ["", "Größe (m)", "when", "n", "note"],
        ["0", "1.5", "2024-01-31", "-7", "à"],
        ["1", "0.125", "1/2/24", "1200", ""],
    ];
    let encodings: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.chars().map(|c| c as u8).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for mut number in 0..3 * 3 * 3 * 3 * 2 * 2 * 2 {
        let (encode, mut choose) = (encodings[number % 5], |count: usize| (number % count, number /= count).0);
        let (delimiter, ending) = ([",", ";", "\t"][choose(3)], ["\n", "\r\n", "\r"][choose(3)]);
        let (wrapper, title) =
            (["", "\"", " "][choose(3)], ["", "Sizes", "Sizes####"][choose(3)].replace('#', delimiter));
        let (mark, first, gaps) = ([".", ","][choose(2)], choose(2), choose(2));
        let spell = |cell: &&str| match cell.replace('.', mark) {
            cell if cell.contains(delimiter) => format!("\"{cell}\""),
            cell => format!("{wrapper}{cell}{wrapper}"),
        };
        let mut lines: Vec<String> =
            cells.map(|row| row[first..].iter().map(spell).collect::<Vec<_>>().join(delimiter)).into();
        if gaps == 1 {
            lines.insert(2, " ".into());
            lines.extend([delimiter.repeat(4 - first), String::new(), String::new()]);
        }
        lines.splice(..0, [title.clone(), String::new()].into_iter().filter(|_| !title.is_empty()));
        let text = lines.join(ending);
        let mut reader =
            open("t.csv", &encode(&text), &Options::new()).unwrap_or_else(|error| panic!("{error}: {text:?}"));
        assert_eq!(reader.names(), &cells[0][1..], "{text:?}");
        assert_same(&reader.read("größe_m").unwrap(), &vec![1.5, 0.125].into());
        assert_same(&reader.read("n").unwrap(), &vec![-7_i64, 1200].into());
    }
}

#[test]
fn legacy_encodings_are_read_and_unmarked_wide_ones_are_named() {
    // `Цена` and `Количество` in Windows-1251.
    let cyrillic = b"\xd6\xe5\xed\xe0;\xca\xee\xeb\xe8\xf7\xe5\xf1\xf2\xe2\xee\n1;2\n";
    assert_eq!(open("t.csv", cyrillic, &Options::new()).unwrap().names(), ["Цена", "Количество"]);
    assert_eq!(open("t.csv", b"\xb5g,\xa3\n1,2\n", &Options::new()).unwrap().names(), ["µg", "£"]);
    let unmarked: Vec<u8> = "a,b\n1,2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_fails(open("t.csv", &unmarked, &Options::new()), "UTF-16 without a byte-order mark; save it as UTF-8");
    let wide: Vec<u8> = "\u{feff}a,b\n1,2\n".chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
    assert_fails(open("t.csv", &wide, &Options::new()), "UTF-32");
}

#[test]
fn a_fault_far_below_the_sample_is_found() {
    let rows = "1,2\n".repeat(5000);
    let read = |last: &str| open("t.csv", format!("a,b\n{rows}{last}").as_bytes(), &Options::new())?.read("b");
    assert_eq!(read("1,0.5").unwrap().dtype(), DType::F64);
    assert_fails(read("1,x"), "line 5002, column `b`");
    assert_fails(read("Total,10000\n1,2"), "line 5002 holds totals");
    assert_fails(read("1,2,3"), "line 5002 has 3 cell(s)");
}

#[test]
fn what_is_written_reads_back_with_every_bit() {
    let awkward = Array::from(vec![0.1, -0.0, f64::INFINITY, 5e-324, 1.234, f64::MAX]);
    for (name, (dtype, _)) in ["t.csv", "t.tsv"].into_iter().flat_map(|name| TYPES.map(|row| (name, row))) {
        let column = awkward.cast(dtype).unwrap();
        let (mut reader, _) = through(name, &[("a, \"b\"", &column), ("c", &column)], Options::new()).unwrap();
        assert_same(&reader.read_as("a, \"b\"", dtype).unwrap(), &column);
    }
    let (matrix, number) = (counting(&[2, 2], DType::I64), Array::from_vec(vec![9_i64], []).unwrap());
    let (mut reader, _) = through("t.csv", &[("k", &number), ("m", &matrix)], Options::new()).unwrap();
    assert_eq!(reader.names(), ["k", "m_0", "m_1"]);
    assert_same(&reader.read_whole().unwrap(), &"[[9, 0, 1], [9, 2, 3]]".parse().unwrap());

    assert_fails(
        through("t.csv", &[("m", &matrix), ("v", &awkward)], Options::new()),
        "`v` has 6 row(s), but `m` has 2",
    );
    assert_fails(through("t.csv", &[("c", &counting(&[1, 1, 1], DType::U8))], Options::new()), "which no table has");
}

//! Results so large that they are stored past the caches, at every kind of alignment.

use crate::configs::configs;
use lanevm::Arg;

const FLIP: &str = ".program flip\n.in x u32[h, w]\n.out y u32[h, w]
    LOOP.PAR r, h\nLOOP.PAR c, w\nLDG v, x[h-1-r, c]\nSTG y[r, c], v\nEND\nEND";

const TRANSPOSE: &str = ".program transpose\n.in x u32[h, w]\n.out y u32[w, h]
    LOOP.PAR r, h\nLOOP.PAR c, w\nLDG v, x[r, c]\nSTG y[c, r], v\nEND\nEND";

const UNTOUCHED: u32 = u32::MAX;

#[test]
fn huge_results_are_whole_and_stay_inside_their_buffers() {
    let x: Vec<u32> = (0..4_300_000).collect();
    let mut room = vec![UNTOUCHED; x.len() + 64];
    let aligned = room.as_ptr().align_offset(64) + 16;
    let shapes = [[1, 4_200_001], [2048, 2048], [2047, 2051], [203, 20_001], [20_016, 203]];
    for config in configs().iter().filter(|config| config.name.starts_with("wide")) {
        for (text, [h, w]) in [FLIP, TRANSPOSE].into_iter().flat_map(|text| shapes.map(|shape| (text, shape))) {
            for start in [aligned, aligned + 5] {
                room.fill(UNTOUCHED);
                let (before, rest) = room.split_at_mut(start);
                let (y, after) = rest.split_at_mut(h * w);
                config.load(text).run((Arg::shaped(&x[..h * w], [h, w]), &mut *y)).unwrap();
                let source = |at: usize| if text == FLIP { (h - 1 - at / w) * w + at % w } else { at % h * w + at / h };
                let wrong = y.iter().enumerate().position(|(at, &y)| y as usize != source(at));
                assert_eq!(wrong, None, "{}: {h}x{w} from {start}\n{text}", config.name);
                assert!(before.iter().chain(&after[..16]).all(|&word| word == UNTOUCHED));
            }
        }
    }
}

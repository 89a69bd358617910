//! A real-time audio callback that runs a user's formula, while another thread swaps in new ones.
//!
//! `cargo run --example audio -- 'tanh(4 * x)' 'x * sin(2 * pi * 5 * t)' > sound.f32` plays each formula over a tone for
//! half a second, as raw `f32` samples at 48 kHz. `x` is the signal and `t` the time in seconds.
//!
//! The callback neither allocates, frees nor locks. Whatever would is done by the other thread: it compiles each kernel
//! in a VM of its own, runs it once, which leaves that VM's workspace ready, and later drops it.

use lanevm::{Arg, Kernel, Vm};
use rtrb::{Consumer, Producer, RingBuffer};
use std::error::Error;
use std::f64::consts::TAU;
use std::io::Write;
use std::thread;
use std::time::Duration;

const RATE: f64 = 48_000.0;
const BLOCK: usize = 240;
const BLOCK_TIME: Duration = Duration::from_millis(5);
const BLOCKS_PER_FORMULA: usize = 100;

type Block = [f32; BLOCK];

/// A kernel that is ready for the callback.
fn prepare(formula: &str) -> lanevm::Result<Kernel> {
    // With one thread, a launch never waits for a helper that the system has put aside.
    let vm = Vm::builder().threads(1).build()?;
    // Whatever the formula mentions, the kernel takes `x` and `t`, and gives a block of `f32`.
    let source = format!("_used = x, t; out = full_like(x, {formula})");
    let (x, t, mut out) = ([0.0; BLOCK], [0.0; BLOCK], [0.0; BLOCK]);
    let kernel = vm.compile_expression(&source, inputs(&x, &t))?;
    play(&kernel, &x, &t, &mut out)?;
    Ok(kernel)
}

fn inputs<'a>(x: &'a Block, t: &'a [f64; BLOCK]) -> [Arg<'a>; 2] {
    [Arg::named("x", x), Arg::named("t", t)]
}

fn play(kernel: &Kernel, x: &Block, t: &[f64; BLOCK], out: &mut Block) -> lanevm::Result<()> {
    let [x, t] = inputs(x, t);
    kernel.run((x, t, ("out", out))).map(drop)
}

/// What the audio thread owns.
struct Player {
    kernel: Kernel,
    arriving: Consumer<Kernel>,
    retired: Producer<Kernel>,
    position: usize,
}

impl Player {
    /// What a sound library would call for each block.
    fn callback(&mut self, out: &mut Block) {
        if !self.retired.is_full()
            && let Ok(new) = self.arriving.pop()
        {
            self.retired.push(std::mem::replace(&mut self.kernel, new)).expect("there is room");
        }
        let t: [f64; BLOCK] = std::array::from_fn(|i| (self.position + i) as f64 / RATE);
        let x = t.map(|t| 0.5 * (TAU * 220.0 * t).sin() as f32);
        self.position += BLOCK;
        // Only a failure allocates, for its message. A formula can fail only by an index that it takes from the data.
        if play(&self.kernel, &x, &t, out).is_err() {
            out.fill(0.0);
        }
    }
}

/// A silent player, and the ends at which kernels go to it and come back.
fn player() -> lanevm::Result<(Player, Producer<Kernel>, Consumer<Kernel>)> {
    let ((sending, arriving), (retired, returned)) = (RingBuffer::new(1), RingBuffer::new(1));
    Ok((Player { kernel: prepare("0")?, arriving, retired, position: 0 }, sending, returned))
}

fn main() -> Result<(), Box<dyn Error>> {
    let formulas: Vec<String> = std::env::args().skip(1).collect();
    if formulas.is_empty() {
        return Err("usage: audio FORMULA... > FILE".into());
    }
    let (mut player, mut sending, mut returned) = player()?;
    let mut sound = vec![[0.0; BLOCK]; formulas.len() * BLOCKS_PER_FORMULA];
    thread::scope(|scope| {
        // This stands in for the sound card's thread.
        scope.spawn(|| {
            for block in &mut sound {
                player.callback(block);
                thread::sleep(BLOCK_TIME);
            }
        });
        for formula in &formulas {
            drop(returned.pop());
            match prepare(formula) {
                Ok(kernel) => sending.push(kernel).unwrap_or_else(|_| eprintln!("the player is behind")),
                Err(error) => eprintln!("{error}"),
            }
            thread::sleep(BLOCK_TIME * BLOCKS_PER_FORMULA as u32);
        }
    });
    Ok(std::io::stdout().write_all(bytemuck::cast_slice(sound.as_flattened()))?)
}

#[test]
fn the_callback_never_touches_the_heap_while_kernels_are_swapped() {
    let (mut player, mut sending, mut returned) = player().unwrap();
    let composer = thread::spawn(move || {
        for level in 1..=20 {
            sending.push(prepare(&format!("{level} + 0 * cumsum(tanh(x) * t)")).unwrap()).unwrap();
            while returned.pop().is_err() {
                thread::yield_now();
            }
        }
    });
    let (mut out, mut heard) = ([0.0; BLOCK], [false; 21]);
    let heap = allocation_counter::measure(|| {
        while !composer.is_finished() {
            player.callback(&mut out);
            assert_eq!(out, [out[0]; BLOCK]);
            heard[out[0] as usize] = true;
        }
    });
    composer.join().unwrap();
    assert_eq!((heap.count_total, heap.count_current), (0, 0));
    assert_eq!(heard[1..], [true; 20]);
}

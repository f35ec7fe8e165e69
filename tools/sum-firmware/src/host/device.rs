//! The firmware under qemu, with its generator, clock, sensor and modem. `bindings/c/firmware/board.c` is the other end.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use crate::Outcome;

/// qemu counts a nanosecond for each instruction, and the timer runs at 25 MHz.
const INSTRUCTIONS_PER_TICK: u64 = 40;

/// What the firmware has used since its reset.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) statics: u32,
    pub(crate) heap: u32,
    pub(crate) stack: u32,
    /// For each path, the instructions between the latest request to it and the request before.
    pub(crate) instructions: BTreeMap<&'static str, u64>,
}

pub(crate) struct Device {
    qemu: Child,
    input: ChildStdin,
    output: ChildStdout,
    /// Seconds from 1970.
    now: u64,
    sensor: fn(u64) -> i64,
    reply: Vec<u8>,
    ticks: u32,
    pub(crate) usage: Usage,
}

impl Device {
    pub(crate) fn start(image: &str, now: u64, sensor: fn(u64) -> i64) -> Outcome<Device> {
        let mut qemu = Command::new("qemu-system-arm")
            .args("-machine mps2-an386 -display none -serial none -monitor none -icount shift=0".split(' '))
            .args(["-semihosting-config", "enable=on,target=native", "-kernel", image])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| format!("qemu-system-arm did not start: {error}"))?;
        let (input, output) = qemu.stdin.take().zip(qemu.stdout.take()).ok_or("qemu has no pipes")?;
        Ok(Device { qemu, input, output, now, sensor, reply: Vec::new(), ticks: 0, usage: Usage::default() })
    }

    /// Runs the firmware until it posts to `path`, and returns the body. If it halts, the error is its reason.
    pub(crate) fn request(&mut self, path: &'static str) -> Outcome<Vec<u8>> {
        loop {
            let (letter, gauges) = (self.field()?, self.field()?);
            let gauges = <[[u8; 4]; 4]>::try_from(gauges.as_chunks().0)?;
            let [statics, heap, stack, ticks] = gauges.map(u32::from_le_bytes);
            let answer = match &letter[..] {
                b"R" => {
                    let mut bytes = vec![0; self.number()? as usize];
                    getrandom::fill(&mut bytes)?;
                    [&1u64.to_le_bytes()[..], &bytes].concat()
                }
                b"T" => (self.now * 1_000_000).to_le_bytes().into(),
                b"S" => {
                    let taken = self.number()?;
                    let text = format!("{:\0<16}", (self.sensor)(taken));
                    [[1, self.now * 1_000_000].map(u64::to_le_bytes).as_flattened(), text.as_bytes()].concat()
                }
                b"B" => std::mem::take(&mut self.reply),
                b"M" if self.field()? == path.as_bytes() => {
                    (self.usage.statics, self.usage.heap, self.usage.stack) = (statics, heap, stack);
                    let elapsed = ticks.wrapping_sub(std::mem::replace(&mut self.ticks, ticks));
                    self.usage.instructions.insert(path, u64::from(elapsed) * INSTRUCTIONS_PER_TICK);
                    return self.field();
                }
                b"H" => return Err(String::from_utf8(self.field()?)?.into()),
                _ => return Err(format!("the firmware did something other than post to {path}").into()),
            };
            self.input.write_all(&answer)?;
        }
    }

    /// Answers the last request with `reply`, and returns the next one, as [`Device::request`] does.
    pub(crate) fn exchange(&mut self, reply: &[u8], path: &'static str) -> Outcome<Vec<u8>> {
        self.reply = reply.into();
        self.input.write_all([reply.len() as u64, 200].map(u64::to_le_bytes).as_flattened())?;
        self.request(path)
    }

    fn field(&mut self) -> Outcome<Vec<u8>> {
        let mut length = [0; 4];
        self.output.read_exact(&mut length).map_err(|_| "qemu has stopped; a stack overflow does that")?;
        let mut field = vec![0; u32::from_le_bytes(length) as usize];
        self.output.read_exact(&mut field)?;
        Ok(field)
    }

    fn number(&mut self) -> Outcome<u64> {
        Ok(u64::from_le_bytes(self.field()?[..].try_into()?))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        _ = self.qemu.kill();
        _ = self.qemu.wait();
    }
}

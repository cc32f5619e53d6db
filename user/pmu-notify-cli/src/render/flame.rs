// SPDX-License-Identifier: MIT OR Apache-2.0

//! The flame graph.

use super::svg::{self, CHARACTER_WIDTH};
use super::text::xml;
use crate::number::quantity;
use pmu_notify_profile::printable;
use pmu_notify_profile::stacks::{Folded, Function, Weight};
use std::rc::Rc;

const WIDTH: f64 = 1168.0;
const MARGIN: f64 = 16.0;
const ROW: usize = 18;
/// Frames narrower than this many pixels are left out, which bounds the file's size.
const NARROWEST: f64 = 0.1;

/// A box of the graph.
struct Block<'a> {
    function: &'a Function,
    depth: usize,
    start: Weight,
    end: Weight,
}

/// Merges the frames that neighbouring stacks share. `root` lies under them all.
fn blocks<'a>(folded: &'a Folded, root: &'a Function) -> Vec<Block<'a>> {
    let (mut done, mut open) = (Vec::new(), Vec::<Block>::new());
    let mut at = Weight::default();
    for (path, &weight) in &folded.0 {
        let path = || [root].into_iter().chain(path.iter().map(Rc::as_ref));
        let shared = open
            .iter()
            .zip(path())
            .take_while(|(block, frame)| block.function == *frame);
        let shared = shared.count();
        done.extend(open.drain(shared..));
        for (depth, function) in path().enumerate().skip(shared) {
            open.push(Block {
                function,
                depth,
                start: at,
                end: at,
            });
        }
        at += weight;
        open.iter_mut().for_each(|block| block.end = at);
    }
    done.extend(open);
    done
}

/// An SVG that needs no other file. A click zooms, and the pointer shows details. `unit` names
/// one sample, and several.
pub fn graph(folded: &Folded, title: &str, subtitle: &str, unit: [&str; 2]) -> String {
    let root = Function::label("all");
    let mut blocks = blocks(folded, &root);
    let total = blocks
        .iter()
        .map(|block| block.end.events)
        .max()
        .unwrap_or(1) as f64;
    let share = |block: &Block| (block.end.events - block.start.events) as f64 / total;
    blocks.retain(|block| share(block) * WIDTH >= NARROWEST);
    let rows = blocks
        .iter()
        .map(|block| block.depth + 1)
        .max()
        .unwrap_or(0);

    let mut body = String::new();
    for block in &blocks {
        let x = MARGIN + block.start.events as f64 / total * WIDTH;
        let (y, width) = (60 + (rows - 1 - block.depth) * ROW, share(block) * WIDTH);
        let Function { name, file, .. } = block.function;
        let samples = quantity(block.end.samples - block.start.samples, unit[0], unit[1]);
        let details = format!("{name}: {samples}, {:.2}% {file}", 100.0 * share(block));
        body += &format!(
                "<g data-start=\"{}\" data-end=\"{}\" data-name=\"{}\"><title>{}</title>\
                 <rect x=\"{x:.2}\" y=\"{y}\" width=\"{width:.2}\" height=\"17\" rx=\"2\" fill=\"{}\"/>\
                 <text x=\"{:.2}\" y=\"{}\">{}</text></g>\n",
                block.start.events,
                block.end.events,
                xml(name),
                xml(details.trim_end()),
                colour(block.function),
                x + 3.0,
                y + 13,
                xml(&fitted(&printable(name), width)),
            );
    }
    body += &format!(
            "<script><![CDATA[\nconst WIDTH = {WIDTH}, MARGIN = {MARGIN}, CHARACTER = {CHARACTER_WIDTH};\n{}]]></script>\n",
            include_str!("zoom.js")
        );
    let subtitle = format!("{subtitle}. Kernel code is blue. Click to zoom.");
    svg::document(
        (WIDTH + 2.0 * MARGIN) as u32,
        76 + rows * ROW,
        title,
        &subtitle,
        &body,
    )
}

/// As much of a name as fits in a box.
fn fitted(name: &str, width: f64) -> String {
    match ((width - 6.0) / CHARACTER_WIDTH) as usize {
        room if name.chars().count() <= room => name.into(),
        0..3 => String::new(),
        room => name.chars().take(room - 1).chain(['…']).collect(),
    }
}

/// A shade that depends only on the name, so that neighbours differ and two graphs agree.
fn colour(function: &Function) -> String {
    let hash = function
        .name
        .bytes()
        .fold(0u32, |hash, byte| (hash * 31 + u32::from(byte)) % 61);
    let [red, green, blue] = match function {
        Function { kernel: true, .. } => [120 + hash, 175 + hash / 2, 245],
        Function { file, .. } if file.is_empty() => [208, 215, 222],
        _ => [250, 150 + hash, 90 + hash / 2],
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}

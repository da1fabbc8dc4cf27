//! A model by scope, as SVG or HTML that needs no other file and runs no script.

use std::collections::VecDeque;
use std::fmt::Write;

use tensorferry_graph::Graph;

use super::layout::{self, BOX_HEIGHT, Layout, MARGIN};
use super::scopes::{Group, View, static_nodes};
use super::{Ends, needed_by};

/// Beyond these a page is no longer of use, and a browser gives up.
const MAX_SECTIONS: usize = 2000;
const MAX_DEPTH: usize = 32;
const MAX_LABEL: usize = 40;
/// A picture of fewer boxes than this says too little, so an SVG opens the largest scope.
const FEW_BOXES: usize = 4;
const CHARACTER_WIDTH: f32 = 7.8;

const STYLE: &str = "text{font:13px monospace;text-anchor:middle;fill:#111}.detail{font-size:11px;fill:#555}\
    rect{stroke:#556;fill:#fff}.scope{fill:#e3ecfa}.weights{fill:#fdf0d5}.end{fill:#dff3df}\
    .edge{fill:none;stroke:#778;marker-end:url(#arrow)}";

/// One picture: the top-level scopes that the outputs need, or those inside the one that is nearly the whole model.
pub fn svg(graph: &Graph, ends: &Ends) -> String {
    let nodes = needed_by(graph, ends);
    let is_static = static_nodes(graph, &nodes);
    let mut view = View::new(graph, "", &nodes, &is_static);
    for _ in 0..MAX_DEPTH {
        let mut scopes = view.groups.iter().filter_map(|group| Some((group.scope(graph)?, group)));
        match (scopes.next(), scopes.next()) {
            (Some((scope, group)), None) if view.groups.len() < FEW_BOXES => {
                view = View::new(graph, scope, &group.nodes, &is_static)
            }
            _ => break,
        }
    }
    picture(graph, ends, &view, &mut |_| None)
}

/// A page with a picture of every scope, in which each box links to what is inside it.
pub fn html(graph: &Graph, ends: &Ends, title: &str) -> String {
    let nodes = needed_by(graph, ends);
    let is_static = static_nodes(graph, &nodes);
    let title = escaped(title);
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>body{{font-family:sans-serif}}section{{overflow-x:auto}}</style>\n<h1>{title}</h1>\n"
    );
    let (mut pending, mut sections) = (VecDeque::from([("", nodes, 0, 0)]), 1);
    for number in 0.. {
        let Some((scope, nodes, parent, depth)) = pending.pop_front() else { break };
        let drawn = picture(graph, ends, &View::new(graph, scope, &nodes, &is_static), &mut |group| {
            let inner = group.scope(graph).filter(|_| sections < MAX_SECTIONS && depth < MAX_DEPTH)?;
            pending.push_back((inner, group.nodes.clone(), number, depth + 1));
            sections += 1;
            Some(sections - 1)
        });
        let heading = format!("<h2>{} <a href=\"#scope{parent}\">up</a></h2>\n", escaped(scope));
        let _ = writeln!(
            page,
            "<section id=\"scope{number}\">\n{}{drawn}</section>",
            if number > 0 { &heading } else { "" }
        );
    }
    page + "</html>\n"
}

/// `link` gives the number of the section that shows a group's inside.
fn picture<'a>(
    graph: &'a Graph,
    ends: &Ends,
    view: &View<'a>,
    link: &mut dyn FnMut(&Group<'a>) -> Option<usize>,
) -> String {
    let labels: Vec<[String; 2]> = view.groups.iter().map(|group| labels(graph, view.scope, group)).collect();
    let characters = |lines: &[String; 2]| lines.iter().map(|line| line.chars().count()).max().unwrap_or(0);
    let widths: Vec<f32> = labels.iter().map(|lines| characters(lines) as f32 * CHARACTER_WIDTH + 20.0).collect();
    let layout = layout::place(&widths, &view.edges);
    let Layout { width, height, .. } = layout;
    let mut out = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\">\n\
         <style>{STYLE}</style>\n<marker id=\"arrow\" markerWidth=\"8\" markerHeight=\"8\" refX=\"8\" refY=\"4\" orient=\"auto\">\
         <path d=\"M0 0L8 4L0 8z\" fill=\"#778\"/></marker>\n"
    );
    for &(from, to) in &view.edges {
        let _ = writeln!(out, "<path class=\"edge\" d=\"{}\"/>", edge(&layout, &widths, from, to));
    }
    for (at, (group, [name, detail])) in view.groups.iter().zip(&labels).enumerate() {
        let ((x, y), width) = (layout.places[at], widths[at]);
        let is_end = ends.inputs.iter().chain(&ends.outputs).any(|end| graph[end.node].name == group.path);
        let class = match group.scope(graph) {
            _ if is_end => "end",
            Some(_) => "scope",
            None if group.parameters > 0 => "weights",
            None => "op",
        };
        let (open, close) =
            link(group).map_or(("<g>".into(), "</g>"), |section| (format!("<a href=\"#scope{section}\">"), "</a>"));
        let _ = writeln!(
            out,
            "{open}<title>{}</title><rect class=\"{class}\" x=\"{:.0}\" y=\"{y:.0}\" width=\"{width:.0}\" height=\"{BOX_HEIGHT}\" rx=\"6\"/>\
             <text x=\"{x:.0}\" y=\"{:.0}\">{}</text><text class=\"detail\" x=\"{x:.0}\" y=\"{:.0}\">{}</text>{close}",
            escaped(group.path),
            x - width / 2.0,
            y + 18.0,
            escaped(name),
            y + 35.0,
            escaped(detail),
        );
    }
    out + "</svg>\n"
}

fn labels(graph: &Graph, scope: &str, group: &Group) -> [String; 2] {
    let name = group.path.strip_prefix(scope).unwrap_or_else(|| group.path.rsplit('/').next().unwrap_or(group.path));
    let detail = match (&group.nodes[..], group.parameters) {
        ([only], 0) => graph[*only].op().into(),
        (nodes, 0) => format!("{} nodes", nodes.len()),
        (_, parameters) => format!("{parameters} weights"),
    };
    let short = |text: &str| match text.char_indices().nth(MAX_LABEL) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    };
    [short(name), short(&detail)]
}

/// Straight down to the next row, and otherwise around the boxes in between: skips on the right, cycles on the left.
fn edge(layout: &Layout, widths: &[f32], from: usize, to: usize) -> String {
    let ((x0, y0), (x1, y1)) = (layout.places[from], layout.places[to]);
    if layout.rows[to] == layout.rows[from] + 1 {
        let (y0, middle) = (y0 + BOX_HEIGHT, (y0 + BOX_HEIGHT + y1) / 2.0);
        return format!("M{x0:.0} {y0:.0}C{x0:.0} {middle:.0} {x1:.0} {middle:.0} {x1:.0} {y1:.0}");
    }
    let side = if layout.rows[to] > layout.rows[from] { 1.0 } else { -1.0 };
    let (x0, x1) = (x0 + side * widths[from] / 2.0, x1 + side * widths[to] / 2.0);
    let (y0, y1) = (y0 + BOX_HEIGHT / 2.0, y1 + BOX_HEIGHT / 2.0);
    let bend = side * ((side * x0).max(side * x1) + MARGIN);
    format!("M{x0:.0} {y0:.0}C{bend:.0} {y0:.0} {bend:.0} {y1:.0} {x1:.0} {y1:.0}")
}

/// Names come from the model's file, and must stay text. XML cannot hold control characters at all.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '<' | '>' | '&' | '"' | '\'' => format!("&#{};", c as u32),
        _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => char::REPLACEMENT_CHARACTER.into(),
        _ => c.into(),
    };
    text.chars().map(escape).collect()
}

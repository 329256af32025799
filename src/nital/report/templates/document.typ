// All text comes from document.json as strings, which Typst never parses as markup.
#let data = json("document.json")
#let (ink, soft, rule, wash, accent) = ("#1c2430", "#566170", "#d9dee5", "#f4f6f9", "#0b4f7c").map(rgb)
#let tones = (
  plain: (ink, wash),
  good: (rgb("#0a6847"), rgb("#e4f4ec")),
  doubt: (rgb("#805200"), rgb("#fdf3dc")),
  bad: (rgb("#a8281c"), rgb("#fce9e6")),
)

#set document(title: data.title, author: data.issuer, keywords: data.keywords)
#set text(font: "DejaVu Sans", size: 8pt, lang: data.language, fill: ink, hyphenate: false, ligatures: false)
#set page(
  paper: data.paper,
  margin: (x: 17mm, top: if data.banner == "" { 16mm } else { 25mm }, bottom: 19mm),
  header: if data.banner != "" {
    block(width: 100%, inset: 4pt, fill: tones.doubt.at(1), stroke: 0.5pt + tones.doubt.at(0), text(7pt, strong(data.banner)))
  },
  footer: context text(7pt, fill: soft, grid(
    columns: (1fr, auto),
    gutter: 1em,
    data.footer, data.page_label.replace("{0}", str(here().page())).replace("{1}", str(counter(page).final().first())),
  )),
)
#show heading.where(level: 1): it => block(
  width: 100%, above: 16pt, below: 8pt, inset: (bottom: 4pt), stroke: (bottom: 0.5pt + rule), sticky: true,
  text(11pt, fill: accent, it.body),
)
#show heading.where(level: 2): it => block(above: 12pt, below: 6pt, sticky: true, text(8.5pt, it.body))

#let draw-swatch(colour) = box(width: 0.75em, height: 0.75em, fill: rgb(..colour)) + h(0.4em)

#let draw-logo(file) = context {
  let picture = image(file, height: 16mm)
  if measure(picture).width > 34mm { image(file, width: 34mm) } else { picture }
}

#let draw-figure(figure, max-height: 115mm) = block(breakable: false, layout(size => {
  let picture = image(figure.file, width: size.width)
  if measure(picture).height > max-height { image(figure.file, height: max-height) } else { picture }
  set text(7pt, fill: soft)
  block(above: 4pt, {
    for (name, colour) in figure.legend { box(draw-swatch(colour) + name) + h(1em) }
    if figure.legend.len() > 0 { linebreak() }
    figure.caption
  })
}))

#let draw-cell(cell) = if type(cell) == dictionary {
  let (colour, fill) = tones.at(cell.tone)
  box(fill: fill, inset: (x: 3pt), outset: (y: 2pt), radius: 2pt, text(fill: colour, strong(cell.text)))
} else { cell }

#let draw-table(item) = {
  if item.caption != "" { heading(level: 2, item.caption) }
  set text(7pt)
  table(
    columns: item.widths.map(width => width * 1fr),
    align: (x, y) => (if x < item.text_columns { left } else { right }) + (if y == 0 { bottom } else { top }),
    stroke: (x, y) => (bottom: 0.5pt + if y == 0 { soft } else { rule }),
    fill: (x, y) => if y == 0 { wash },
    inset: (x: 3pt, y: 4pt),
    table.header(..item.header.map(strong)),
    ..item.rows.flatten().map(cell => table.cell(breakable: false, draw-cell(cell))),
  )
}

#let draw-cards(item) = {
  if item.title != "" { heading(level: 2, item.title) }
  grid(columns: (1fr,) * 4, gutter: 5pt, ..item.cards.map(card => {
    let (colour, fill) = tones.at(card.tone)
    grid.cell(fill: fill, inset: 7pt, breakable: false, stack(
      spacing: 5pt,
      text(fill: soft, if card.colour != none { draw-swatch(card.colour) } + [#card.label]),
      text(12pt, fill: colour, strong(card.value)),
      text(6.5pt, fill: soft, card.note),
    ))
  }))
}

#let draw-block(item) = if type(item) == str { par(item) } else {
  let kind = item.kind
  if kind == "Table" { draw-table(item) } else if kind == "Figure" { draw-figure(item) } else if kind == "Gallery" {
    grid(columns: (1fr,) * item.columns, gutter: 9pt, ..item.figures.map(draw-figure.with(max-height: 95mm)))
  } else if kind == "Cards" { draw-cards(item) } else if kind == "KeyValues" {
    let cells = item.values.pairs().map(((name, value)) => (text(fill: soft, name), value)).flatten()
    grid(columns: (34mm, 1fr) * item.columns, row-gutter: 6pt, column-gutter: 4pt, ..cells)
  } else if kind == "Notice" {
    let (colour, fill) = tones.at(item.tone)
    block(width: 100%, inset: 7pt, fill: fill, stroke: (left: 2.5pt + colour), {
      set par(spacing: 7pt)
      item.lines.map(par).join()
    })
  } else if kind == "Code" {
    block(width: 100%, inset: 7pt, fill: wash, text(7pt, item.text))
  } else if kind == "Signatures" {
    block(above: 14pt, breakable: false, grid(columns: (1fr, 1fr), gutter: 12mm, ..item.names.pairs().map(((role, name)) => {
      strong(role) + [ ] + name
      v(10mm)
      block(width: 100%, stroke: (top: 0.5pt + ink), inset: (top: 3pt), text(7pt, fill: soft, item.label))
    })))
  }
}

#block(width: 100%, inset: (bottom: 8pt), stroke: (bottom: 1.5pt + accent), grid(
  columns: (1fr, auto, auto, auto),
  align: (x, y) => (if x == 0 { left } else { right }) + bottom,
  column-gutter: 8pt,
  stack(spacing: 7pt, text(16pt, strong(data.title)), text(fill: soft, data.subtitle)),
  block(width: 45mm, data.issuer),
  if data.logo != none { draw-logo(data.logo) },
  if data.mark != none { draw-logo(data.mark) },
))

#for section in data.sections {
  if section.new_page { pagebreak(weak: true) }
  if section.title != "" { heading(section.title) }
  for item in section.blocks { draw-block(item) }
}

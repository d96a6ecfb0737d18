package display

import (
	"strings"

	"charm.land/lipgloss/v2"
)

// Cell is one entry of a table.
type Cell struct {
	Text string
	Tone Tone
}

// Row returns cells of one tone.
func Row(tone Tone, texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i] = Cell{Text: text, Tone: tone}
	}
	return cells
}

// Table prints rows in aligned columns, each after the indent.
func (p *Printer) Table(indent string, rows [][]Cell) {
	var out strings.Builder
	for _, line := range p.align(rows) {
		out.WriteString(strings.TrimRight(indent+line, " ") + "\n")
	}
	p.write(out.String())
}

func (p *Printer) align(rows [][]Cell) []string {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], lipgloss.Width(Safe(cell.Text)))
		}
	}
	return each(rows, func(row []Cell) (line string) {
		for i, cell := range row {
			if widths[i] > 0 {
				line += p.paint(cell.Tone, cell.Text) + strings.Repeat(" ", widths[i]-lipgloss.Width(Safe(cell.Text))+2)
			}
		}
		return strings.TrimRight(line, " ")
	})
}

package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

//go:embed page.html
var pageTemplate string

type partView struct {
	Files, Machine, Legend string
	Invocations            []result.Invocation
	Caveats, Notes         []string
	Terms                  []term
	Sheets                 []sheetView
}

type sheetView struct {
	ID, Workload, About, Settings string
	Findings                      []result.Finding
	Galleries                     []galleryView
	Tables                        []tableView
}

type galleryView struct {
	Title  string
	Folded bool
	Charts []template.HTML
}

type tableView struct {
	result.Panel
	Labels result.Column
	// Blocks has an entry for each row, which is empty unless the row begins a block.
	Blocks []string
	Open   bool
}

// mostOpenRows is the longest table that starts open.
const mostOpenRows = 100

var workloadSummaries = map[string]string{
	result.Commit:     "Clients queue a commit and wait. One leader flushes the queue and wakes them.",
	result.GroupClear: "Clients take a snapshot, get a transaction ID and commit. When the lock is busy, one clears the IDs of a group and wakes it.",
	result.SyncRep:    "Commits are logged, flushed and sent to standbys, and wait for their replies.",
	result.Replay:     "Records are replayed, and waiting senders are woken after each.",
}

// WriteHTML writes one self-contained page of the inputs' conclusions, charts and figures.
func WriteHTML(w io.Writer, inputs ...Input) error {
	var parts []partView
	for i, p := range combine(inputs) {
		pv := partView{
			Files: p.name(), Machine: p.file.Env.Describe(), Legend: p.file.Legend(),
			Invocations: p.file.Invocations, Caveats: p.file.Caveats(), Notes: p.file.Notes, Terms: termsOf(p.file.Results),
		}
		for j, s := range p.file.Sheets() {
			sv, err := viewOf(s)
			if err != nil {
				return fmt.Errorf("%s: %w", pv.Files, err)
			}
			sv.ID = fmt.Sprintf("s%d-%d", i+1, j+1)
			pv.Sheets = append(pv.Sheets, sv)
		}
		parts = append(parts, pv)
	}
	if len(parts) == 0 {
		return errNoResults
	}
	page, err := template.New("page").Funcs(template.FuncMap{"printable": result.Printable}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, parts)
}

func viewOf(s result.Sheet) (sheetView, error) {
	view := sheetView{
		Workload: result.Printable(s.Workload),
		About:    workloadSummaries[s.Workload],
		Settings: s.Describe(),
		Findings: s.Conclusion(),
	}
	for i, panel := range s.Panels() {
		table := tableView{Panel: panel, Labels: s.Labels(panel), Open: i == 0 && len(panel.Rows) <= mostOpenRows}
		for _, block := range result.Partition(panel.Rows, s.Block) {
			table.Blocks = append(append(table.Blocks, s.Block(block[0])), make([]string, len(block)-1)...)
		}
		view.Tables = append(view.Tables, table)
	}
	for _, g := range galleries(s) {
		gv := galleryView{Title: g.title, Folded: g.folded}
		for _, c := range g.charts {
			svg, err := c.svg()
			if err != nil {
				return view, err
			}
			// Sound because the canvas and render escape all the text in a chart.
			gv.Charts = append(gv.Charts, template.HTML(svg))
		}
		view.Galleries = append(view.Galleries, gv)
	}
	return view, nil
}

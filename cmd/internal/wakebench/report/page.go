package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

//go:embed page.html
var pageTemplate string

type pageView struct {
	Parts  []partView
	Legend string
}

type partView struct {
	Files   string
	Machine string
	Notes   []string
	Sheets  []sheetView
}

type sheetView struct {
	ID, Workload, About, Settings string
	Charts                        []template.HTML
	Labels                        result.Column
	Rows                          []rowView
	Panels                        []result.Panel
}

type rowView struct {
	// Block is set on the first row of each block.
	Block string
}

var workloadSummaries = map[string]string{
	result.Commit:     "Clients queue a commit and wait. One leader flushes the queue and wakes them.",
	result.GroupClear: "Clients take a snapshot, get a transaction ID and commit. When the lock is busy, one clears the IDs of a group and wakes it.",
	result.SyncRep:    "Commits are logged, flushed and sent to standbys, and wait for their replies.",
	result.Replay:     "Records are replayed, and waiting senders are woken after each.",
}

// WriteHTML writes one self-contained page of the inputs' charts and figures.
func WriteHTML(w io.Writer, inputs ...Input) error {
	view := pageView{Legend: result.Legend}
	for i, p := range combine(inputs) {
		pv := partView{Files: strings.Join(p.names, ", "), Machine: p.file.Env.Describe(), Notes: p.file.Notes}
		if p.file.Interrupted {
			pv.Notes = append(pv.Notes, result.InterruptedNote)
		}
		for j, s := range p.file.Sheets() {
			sv, err := viewOf(s)
			if err != nil {
				return fmt.Errorf("%s: %w", pv.Files, err)
			}
			sv.ID = fmt.Sprintf("s%d-%d", i+1, j+1)
			pv.Sheets = append(pv.Sheets, sv)
		}
		view.Parts = append(view.Parts, pv)
	}
	if len(view.Parts) == 0 {
		return errNoResults
	}
	page, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, view)
}

func viewOf(s result.Sheet) (sheetView, error) {
	view := sheetView{
		Workload: s.Workload,
		About:    workloadSummaries[s.Workload],
		Settings: s.Describe(),
		Labels:   s.Labels(),
		Panels:   s.Panels(),
	}
	for _, block := range result.Partition(s.Results, s.Block) {
		rows := make([]rowView, len(block))
		rows[0].Block = s.Block(block[0])
		view.Rows = append(view.Rows, rows...)
	}
	for _, c := range charts(s) {
		svg, err := c.svg()
		if err != nil {
			return view, err
		}
		// Sound because the canvas and render escape all the text in a chart.
		view.Charts = append(view.Charts, template.HTML(svg))
	}
	return view, nil
}

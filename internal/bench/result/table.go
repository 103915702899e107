package result

import (
	"fmt"
	"io"
	"text/tabwriter"
)

func (f *File) writeTable(w io.Writer) error {
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(tw, "workload\tmode\tvariant\tclients\tprocs\tops/s\tp99 us")
	for _, r := range f.Results {
		fmt.Fprintf(tw, "%s\t%s\t%s\t%d\t%d\t%.0f\t%.0f\n", r.Workload, r.Mode, r.Variant, r.Clients, r.Procs, r.OpsPerSec, r.Latency.P99)
	}
	return tw.Flush()
}

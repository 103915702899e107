package procarray

import "testing"

func TestSnapshotIsReusedUntilATransactionEnds(t *testing.T) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	a, err := New(Config{})
	check(err)
	reader, err := a.Join(ctx)
	check(err)
	writer, err := a.Join(ctx)
	check(err)
	var snap Snapshot
	expectScan := func(after string, taker *Proc, want bool) {
		t.Helper()
		snap.xmax = 0 // only a scan sets it
		check(taker.Snapshot(ctx, &snap))
		if scanned := snap.xmax != 0; scanned != want {
			t.Errorf("after %s: scanned is %v, want %v", after, scanned, want)
		}
	}
	expectScan("nothing", reader, true)
	_, err = writer.ID(ctx)
	check(err)
	expectScan("an assignment", reader, false)
	check(reader.Commit(ctx))
	expectScan("a commit with no ID", reader, false)
	check(writer.Abort(ctx))
	expectScan("an abort", reader, true)
	expectScan("another taker's snapshot", writer, true)
}

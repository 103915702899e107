package primitive

import "github.com/wakeup/wakeup/internal/table"

// A SealedError is ready to be stored any number of times.
type SealedError struct {
	record ErrorRecord
	err    error
}

// Errors is a table of errors. In ordinary memory it keeps each as it is, and in
// a segment as an ErrorRecord. Its owner orders the calls on each element.
type Errors struct {
	shared  bool
	records table.Table[ErrorRecord]
	errs    table.Table[error]
}

// Place lays out an error for each slot.
func (e *Errors) Place(l *table.Layout) { e.place(l, 1) }

// PlaceOne lays out one error, at index 0.
func (e *Errors) PlaceOne(l *table.Layout) { e.place(l, table.MaxSlots) }

// PlaceErrorsFor lays out the errors of items of type T.
func PlaceErrorsFor[T any](e *Errors, l *table.Layout) {
	if _, ok := any((*T)(nil)).(interface{ infallible() }); ok {
		e.PlaceOne(l)
	} else {
		e.Place(l)
	}
}

// Infallible is embedded in an item that never fails, to save each slot the room for an error.
type Infallible struct{}

func (Infallible) infallible() {}

func (e *Errors) place(l *table.Layout, slotsEach uint32) {
	if e.shared = l.Shared(); e.shared {
		e.records.PlaceEvery(l, slotsEach)
	} else {
		e.errs.PlaceEvery(l, slotsEach)
	}
}

// Seal readies err for Put.
func (e *Errors) Seal(k KnownErrors, err error) SealedError {
	if e.shared {
		return SealedError{record: k.Encode(err)}
	}
	return SealedError{err: LeaderError(err)}
}

// Put stores an error.
func (e *Errors) Put(index uint32, sealed SealedError) {
	if e.shared {
		*e.records.At(index) = sealed.record
	} else {
		*e.errs.At(index) = sealed.err
	}
}

// Get returns what Put stored.
func (e *Errors) Get(k KnownErrors, index uint32) error {
	if e.shared {
		return k.Decode(e.records.At(index))
	}
	return *e.errs.At(index)
}

// Take is Get for the last time.
func (e *Errors) Take(k KnownErrors, index uint32) error {
	err := e.Get(k, index)
	e.Forget(index)
	return err
}

// Forget lets the collector have what Put stored.
func (e *Errors) Forget(index uint32) {
	if !e.shared {
		e.errs.Forget(index)
	}
}

package park

// must is for calls that only set a test up.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Wakebench measures how fast one leader can wake many waiters, across real
// processes, in each way that the library can do it. It needs Linux.
//
// Usage:
//
//	wakebench [commit|groupclear|syncrep|replay] [flags]
//	wakebench survey
//	wakebench doctor
//	wakebench report FILE.json... --out report.html
//
// See wakebench --help, and docs/wakebench.md.
package main

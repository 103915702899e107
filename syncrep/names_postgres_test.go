package syncrep

// postgresStandbys were streaming from PostgreSQL 15.18, and had connected in
// this order, when it was given each of postgresCases.
var postgresStandbys = [...]string{"s1", "s2", "S3", "node-a", "any", "42"}

// postgresStates holds a sync_state of pg_stat_replication for each of
// postgresStandbys: "async", "potential", "sync" or "quorum".
type postgresStates [len(postgresStandbys)]string

// postgresCases is what PostgreSQL made of each setting.
var postgresCases = []struct {
	setting string
	valid   bool
	states  postgresStates
}{
	{"", true, postgresStates{"async", "async", "async", "async", "async", "async"}},
	{"s1", true, postgresStates{"sync", "async", "async", "async", "async", "async"}},
	{"s1, s2", true, postgresStates{"sync", "potential", "async", "async", "async", "async"}},
	{"s2,s1", true, postgresStates{"potential", "sync", "async", "async", "async", "async"}},
	{"  s1 ,\ts2  ", true, postgresStates{"sync", "potential", "async", "async", "async", "async"}},
	{"S1, s3", true, postgresStates{"sync", "async", "potential", "async", "async", "async"}},
	{"*", true, postgresStates{"sync", "potential", "potential", "potential", "potential", "potential"}},
	{"s2, *", true, postgresStates{"potential", "sync", "potential", "potential", "potential", "potential"}},
	{"1 (s1, s2)", true, postgresStates{"sync", "potential", "async", "async", "async", "async"}},
	{"2 (s1, s2, s3)", true, postgresStates{"sync", "sync", "potential", "async", "async", "async"}},
	{"2(s3,s2,s1)", true, postgresStates{"potential", "sync", "sync", "async", "async", "async"}},
	{"FIRST 2 (s1, s2, s3)", true, postgresStates{"sync", "sync", "potential", "async", "async", "async"}},
	{"first 1 (s2, s1)", true, postgresStates{"potential", "sync", "async", "async", "async", "async"}},
	{"ANY 2 (s1, s2, s3)", true, postgresStates{"quorum", "quorum", "quorum", "async", "async", "async"}},
	{"any 1 (*)", true, postgresStates{"quorum", "quorum", "quorum", "quorum", "quorum", "quorum"}},
	{`Any 2(s1,"node-a")`, true, postgresStates{"quorum", "async", "async", "quorum", "async", "async"}},
	{`"node-a", s1`, true, postgresStates{"potential", "async", "async", "sync", "async", "async"}},
	{`"any"`, true, postgresStates{"async", "async", "async", "async", "sync", "async"}},
	{"42", true, postgresStates{"async", "async", "async", "async", "async", "sync"}},
	{"42, s1", true, postgresStates{"potential", "async", "async", "async", "async", "sync"}},
	{"1 (42)", true, postgresStates{"async", "async", "async", "async", "async", "sync"}},
	{"FIRST 3 (s1, s2)", true, postgresStates{"sync", "sync", "async", "async", "async", "async"}},
	{"s1, s1, s2", true, postgresStates{"sync", "potential", "async", "async", "async", "async"}},
	{"missing, s2", true, postgresStates{"async", "sync", "async", "async", "async", "async"}},
	{`"a""b", s1`, true, postgresStates{"sync", "async", "async", "async", "async", "async"}},
	{setting: "node-a"},
	{setting: "any"},
	{setting: "first"},
	{setting: "ANY (s1, s2)"},
	{setting: "ANY 0 (s1)"},
	{setting: "0 (s1)"},
	{setting: "FIRST -1 (s1)"},
	{setting: "ANY 2 ()"},
	{setting: "ANY 2 (s1, s2"},
	{setting: "s1,"},
	{setting: "s1 s2"},
	{setting: "'s1'"},
	{setting: `"s1`},
	{setting: "(s1, s2)"},
	{setting: "ANY 2 s1, s2"},
	{setting: "s1; s2"},
}

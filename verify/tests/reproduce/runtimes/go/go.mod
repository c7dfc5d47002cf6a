module kinds

go 1.22

require golang.org/x/sync v0.25.0

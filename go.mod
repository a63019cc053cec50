module github.com/ferry/ferry

go 1.26.0

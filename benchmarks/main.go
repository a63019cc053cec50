// Benchmarks runs Ferry beside other frameworks and raw clients, in interleaved
// rounds at equal guarantees, and prints Markdown tables. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ferry/ferry/benchmarks/internal/report"
	"github.com/ferry/ferry/integration/brokers"
)

const builtin = "builtin"

// A suite is the cases of one broker.
type suite struct {
	broker string
	cases  []benchmark
	// warmUp are the clients that load the broker before anything is measured.
	warmUp []contender
}

func suites() []suite {
	return []suite{
		builtinSuite(), kafkaSuite(), rabbitSuite(), rocketSuite(), activeSuite(), postgresSuite(), redisSuite(),
	}
}

type options struct {
	suites           []suite
	cases, with      *regexp.Regexp
	rounds           int
	time             time.Duration
	cpuProfile, json string
	list             bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	o, err := parseFlags(os.Args[1:])
	if err == nil {
		err = run(ctx, o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "benchmarks:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string) (options, error) {
	o := options{suites: suites(), cases: new(regexp.Regexp), with: new(regexp.Regexp)}
	var known []string
	for _, s := range o.suites {
		known = append(known, s.broker)
	}
	flags := flag.NewFlagSet("benchmarks", flag.ExitOnError)
	chosen := flags.String("broker", strings.Join(known, ","), "the brokers to run; builtin needs no Docker")
	flags.TextVar(o.cases, "case", regexp.MustCompile("."), "run the cases whose names match this `regexp`")
	flags.TextVar(o.with, "with", regexp.MustCompile("."), "run the contenders whose names match this `regexp`")
	flags.IntVar(&o.rounds, "rounds", 5, "measured rounds for each contender")
	flags.DurationVar(&o.time, "time", 400*time.Millisecond, "the length of a round")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile to this `file`, tagged by case and contender")
	flags.StringVar(&o.json, "json", "", "write every round and verdict to this `file`")
	wide := flags.Bool("wide", false, "run Ferry alone, in variations that look for cliffs")
	flags.BoolVar(&o.list, "list", false, "print the names of the cases and run nothing")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if o.rounds < 1 || o.time <= 0 {
		return o, errors.New("-rounds and -time must be positive")
	}
	names := strings.Fields(strings.ReplaceAll(*chosen, ",", " "))
	for _, name := range names {
		if !slices.Contains(known, name) {
			return o, fmt.Errorf("unknown broker %q; there are %s", name, strings.Join(known, ", "))
		}
	}
	for i, s := range o.suites {
		if *wide {
			s.cases = wideCases(s.broker)
		}
		o.suites[i].cases = slices.DeleteFunc(s.cases, func(b benchmark) bool { return !o.cases.MatchString(b.name) })
	}
	o.suites = slices.DeleteFunc(o.suites, func(s suite) bool { return len(s.cases) == 0 || !slices.Contains(names, s.broker) })
	if len(o.suites) == 0 {
		return o, fmt.Errorf("no case of %q matches %q", *chosen, o.cases)
	}
	return o, nil
}

func run(ctx context.Context, o options) error {
	if o.list {
		for _, s := range o.suites {
			for _, b := range s.cases {
				fmt.Println(b.name)
			}
		}
		return nil
	}
	if o.cpuProfile != "" {
		f, err := os.Create(o.cpuProfile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	method := fmt.Sprintf("%s on %s/%s with %d CPUs; medians of %d interleaved rounds of %v.",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), o.rounds, o.time)
	fmt.Printf("# Benchmarks\n\n%s\n\n", method)
	var results []report.Case
	var errs []error
	for _, s := range o.suites {
		if ctx.Err() != nil {
			break
		}
		began := time.Now()
		cases, err := s.run(ctx, o)
		if results = append(results, cases...); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", s.broker, err))
		}
		fmt.Fprintf(os.Stderr, "%s took %v\n", s.broker, time.Since(began).Round(time.Second))
	}
	fmt.Printf("## Targets\n\n%s", report.Summary(results))
	if o.json != "" {
		errs = append(errs, report.Results{Method: method, Cases: results}.Write(o.json))
	}
	return errors.Join(append(errs, ctx.Err())...)
}

func (s suite) run(ctx context.Context, o options) (results []report.Case, err error) {
	url := os.Getenv("FERRY_" + strings.ToUpper(s.broker) + "_URL")
	if url == "" && s.broker != builtin {
		broker, err := brokers.Start(ctx, s.broker, brokers.WithoutProxy(), brokers.WithFullJIT())
		if err != nil {
			return nil, err
		}
		defer broker.Close()
		url = broker.URL
	}
	fmt.Printf("## %s\n\n", s.broker)
	if len(s.warmUp) > 0 {
		warmUp := benchmark{name: "warm-up", load: publishing(8, 1), contenders: s.warmUp}
		if _, err := warmUp.run(ctx, url, options{with: regexp.MustCompile("."), time: 10 * o.time}); err != nil {
			return nil, err
		}
	}
	for _, b := range s.cases {
		began := time.Now()
		result, failure := b.run(ctx, url, o)
		if ctx.Err() != nil {
			break
		}
		results, err = append(results, result), errors.Join(err, failure)
		fmt.Println(result.Markdown())
		fmt.Fprintf(os.Stderr, "%s took %v\n", b.name, time.Since(began).Round(time.Second))
	}
	return results, err
}

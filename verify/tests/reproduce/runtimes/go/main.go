// `kinds RUNS` runs programs on errgroup groups that have a limit. Each line of standard input is
// one program, as program.rs writes it. This prints `ended` for each program that ends, and prints
// `hung` and exits at the first hang.
package main

import (
	"bufio"
	"fmt"
	"math/rand"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const stillMilliseconds = 3000

// The last program is known to hang, so it is run until it does, up to this many times.
const runsOfTheLast = 1000

type run struct {
	permits chan struct{}
	groups  []*errgroup.Group
	// A task's body is its pool and then its steps. The last body is the number of clients and a
	// request's steps.
	bodies            [][]string
	unfinished, steps atomic.Int64
}

type latch struct {
	once sync.Once
	open chan struct{}
}

func number(text string) int {
	value, err := strconv.Atoi(text)
	if err != nil {
		panic(err)
	}
	return value
}

// ends says whether all the work of one run of a program ends.
func ends(line string) bool {
	part := strings.Split(line, ";")
	r := &run{permits: make(chan struct{}, number(part[0]))}
	for _, pool := range strings.Split(part[1], ",") {
		group := new(errgroup.Group)
		group.SetLimit(number(strings.Fields(pool)[0]))
		r.groups = append(r.groups, group)
	}
	for _, body := range strings.Split(part[2]+","+part[3], ",") {
		r.bodies = append(r.bodies, strings.Fields(body))
	}
	request := len(r.bodies) - 1
	for range number(r.bodies[request][0]) {
		r.unfinished.Add(1)
		go func() {
			defer r.unfinished.Add(-1)
			for range 1 + rand.Intn(3) {
				r.task(request, &latch{open: make(chan struct{})})
			}
		}()
	}
	for seen, still := int64(0), 0; r.unfinished.Load() > 0; time.Sleep(time.Millisecond) {
		if still++; seen != r.steps.Load() {
			seen, still = r.steps.Load(), 0
		} else if still > stillMilliseconds {
			return false
		}
	}
	return true
}

// task performs the steps of a task or request, and says whether it succeeded.
func (r *run) task(body int, l *latch) bool {
	var children []chan bool
	held := 0
	defer func() {
		for range held {
			<-r.permits
		}
	}()
	for _, step := range r.bodies[body][1:] {
		r.steps.Add(1)
		if rand.Intn(4) == 0 {
			time.Sleep(time.Duration(rand.Intn(1000)) * time.Microsecond)
		}
		switch step {
		case "Get", "TimedGet":
			gaveUp := step == "TimedGet" && rand.Intn(2) == 0
			for _, child := range children {
				gaveUp = gaveUp || !<-child
			}
			if children = nil; gaveUp && rand.Intn(2) == 0 {
				return false
			}
		case "Acquire":
			r.permits <- struct{}{}
			held++
		case "Release":
			<-r.permits
			held--
		case "MayFail":
			if rand.Intn(3) == 0 {
				return false
			}
		case "CountDown":
			l.once.Do(func() { close(l.open) })
		case "Await":
			<-l.open
		default:
			child, result := number(step), make(chan bool, 1)
			r.unfinished.Add(1)
			r.groups[number(r.bodies[child][0])].Go(func() error {
				defer r.unfinished.Add(-1)
				result <- r.task(child, l)
				return nil
			})
			children = append(children, result)
		}
	}
	return true
}

func main() {
	var lines []string
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		lines = append(lines, input.Text())
	}
	for index, line := range lines {
		runs := number(os.Args[1])
		if index+1 == len(lines) {
			runs = runsOfTheLast
		}
		for range runs {
			if !ends(line) {
				fmt.Println("hung")
				return
			}
		}
		fmt.Println("ended")
	}
}

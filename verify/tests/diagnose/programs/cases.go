// Puts the process into the state that the argument names, and prints "ready". For each line of
// input, which is 1 or 2, it prints its goroutines with that value of pprof's debug parameter.
package main

import (
	"bufio"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime/pprof"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

var both, arrived sync.WaitGroup

func meet() { both.Done(); both.Wait(); arrived.Done() }

func slowWork() { arrived.Done(); time.Sleep(time.Hour) }

type Pool struct{ jobs chan func() }

func NewPool(workers, queue int) *Pool {
	pool := &Pool{make(chan func(), queue)}
	for range workers {
		go pool.loop()
	}
	return pool
}

func (pool *Pool) loop() {
	for job := range pool.jobs {
		job()
	}
}

func (pool *Pool) Submit(job func()) { pool.jobs <- job }

func total(pool *Pool, job func()) {
	done := make(chan bool)
	pool.Submit(func() { job(); close(done) })
	<-done
}

func totalAll(pool *Pool) {
	var parts sync.WaitGroup
	parts.Add(1)
	pool.Submit(parts.Done)
	parts.Wait()
}

type database struct{ driver.Conn }

func (database) Open(string) (driver.Conn, error) { return database{}, nil }

func open() *sql.DB {
	sql.Register("test", database{})
	db, _ := sql.Open("test", "")
	db.SetMaxOpenConns(2)
	return db
}

func totalWith(db *sql.DB, then func()) {
	db.Conn(context.Background())
	then()
}

func totalIn(group *errgroup.Group) { group.Go(func() error { return nil }) }

func repeat(count int, body func()) {
	for range count {
		body()
	}
}

var cases = map[string]func(){
	"full_queue": func() {
		pool := NewPool(2, 0)
		repeat(2, func() { pool.Submit(func() { meet(); total(pool, func() {}) }) })
	},
	"nested": func() {
		pool := NewPool(2, 9)
		repeat(2, func() { pool.Submit(func() { meet(); total(pool, func() {}) }) })
	},
	"wait_group": func() {
		pool := NewPool(2, 9)
		repeat(2, func() { pool.Submit(func() { meet(); totalAll(pool) }) })
	},
	"limited_group": func() {
		var group errgroup.Group
		group.SetLimit(2)
		repeat(2, func() { group.Go(func() error { meet(); totalIn(&group); return nil }) })
	},
	"two_connections": func() {
		db := open()
		repeat(2, func() { go totalWith(db, func() { meet(); totalWith(db, func() {}) }) })
	},
	"idle": func() {
		NewPool(4, 0)
		open()
		listener, _ := net.Listen("tcp", "127.0.0.1:0")
		go http.Serve(listener, nil)
		client := http.Client{Transport: &http.Transport{}}
		repeat(2, func() {
			response, _ := client.Get("http://" + listener.Addr().String())
			io.Copy(io.Discard, response.Body)
			arrived.Done()
		})
	},
	"one_free": func() {
		pool := NewPool(4, 9)
		repeat(2, func() { go total(pool, func() { total(pool, slowWork) }) })
	},
	"slow_queries": func() {
		db := open()
		repeat(4, func() { go totalWith(db, slowWork) })
	},
	"busy_group": func() {
		var group errgroup.Group
		group.SetLimit(2)
		go repeat(4, func() { group.Go(func() error { slowWork(); return nil }) })
	},
}

func main() {
	both.Add(2)
	arrived.Add(2)
	cases[os.Args[1]]()
	arrived.Wait()
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		form, _ := strconv.Atoi(input.Text())
		pprof.Lookup("goroutine").WriteTo(os.Stdout, form)
		fmt.Println("end")
	}
}

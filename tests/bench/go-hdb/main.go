// Reads a query with go-hdb: go-hdb DSN QUERY PRINT. It prints the rows if PRINT is true, and then
// "done", the number of rows, and the CPU nanoseconds that the process spent on them.
package main

import (
	"bufio"
	"database/sql"
	"fmt"
	"log"
	"math/big"
	"os"
	"syscall"
	"time"

	"github.com/SAP/go-hdb/driver"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func cpu() int64 {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// A cell takes the driver's value as it is, which spares database/sql a conversion and a copy.
type cell struct{ value any }

func (c *cell) Scan(value any) error {
	c.value = value
	return nil
}

func (c *cell) String() string {
	switch value := c.value.(type) {
	case nil:
		return "NULL"
	case []byte:
		return string(value)
	case interface{ AsRat(*big.Rat) }:
		var number big.Rat
		value.AsRat(&number)
		return number.FloatString(10)
	case time.Time:
		return value.Format("2006-01-02 15:04:05.0000000")
	default:
		return fmt.Sprint(value)
	}
}

func main() {
	connector := must(driver.NewDSNConnector(os.Args[1]))
	connector.SetFetchSize(10000)
	database := sql.OpenDB(connector)
	must(0, database.Ping())
	out := bufio.NewWriter(os.Stdout)
	printing := os.Args[3] == "true"

	start, count := cpu(), 0
	rows := must(database.Query(os.Args[2]))
	cells := make([]any, len(must(rows.Columns())))
	for at := range cells {
		cells[at] = new(cell)
	}
	for ; rows.Next(); count++ {
		must(0, rows.Scan(cells...))
		if printing {
			fmt.Fprint(out, "+I")
			for _, cell := range cells {
				fmt.Fprint(out, "\t", cell)
			}
			fmt.Fprintln(out)
		}
	}
	must(0, rows.Err())
	fmt.Fprintln(out, "done", count, cpu()-start)
	must(0, out.Flush())
}

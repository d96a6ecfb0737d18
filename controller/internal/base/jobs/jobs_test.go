package jobs

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var errForGood = errors.New("for good")

func newSet(t *testing.T) *Set {
	s := New(t.Context(), func() {}, func(err error) bool { return errors.Is(err, errForGood) })
	t.Cleanup(s.Wait)
	return s
}

func TestOnceRetriesAfterAPauseAndThenRemembersItsSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, runs := newSet(t), 0
		poll := func(version string, outcome error, wantRuns int, wantDone bool) {
			t.Helper()
			done := s.Once("a", version, func(context.Context) error { runs++; return outcome })
			if synctest.Wait(); runs != wantRuns || done != wantDone {
				t.Fatalf("%d runs, done %v; want %d, %v", runs, done, wantRuns, wantDone)
			}
		}
		poll("1", io.EOF, 1, false)
		poll("1", nil, 1, false)
		time.Sleep(2 * firstRetry)
		poll("1", nil, 2, false)
		poll("1", nil, 2, true)
		poll("2", errForGood, 3, false)
		time.Sleep(time.Hour)
		poll("2", nil, 3, false)
		if failures := s.Failures(); len(failures) != 1 || failures[0].Tries != 1 {
			t.Errorf("failures: %v", failures)
		}
		s.Forgive()
		poll("2", nil, 4, false)
	})
}

func TestRunsOfOneNameNeverOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := newSet(t), make(chan string, 8)
		slow := func(name string) func(context.Context) error {
			return func(ctx context.Context) error {
				log <- "start " + name
				<-ctx.Done()
				time.Sleep(time.Second)
				log <- "end " + name
				return nil
			}
		}
		s.Restart("a", slow("1"))
		synctest.Wait()
		s.Restart("a", slow("2"))
		s.Restart("a", slow("3"))
		time.Sleep(time.Minute)
		<-s.Cancel("a")
		close(log)
		var got []string
		for line := range log {
			got = append(got, line)
		}
		if want := []string{"start 1", "end 1", "start 3", "end 3"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

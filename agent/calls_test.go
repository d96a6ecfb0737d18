package agent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/agenttest"
	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (w *world) call(call *pb.WatchCallsResponse) *agenttest.Answer {
	w.Helper()
	answer, err := w.controller.Call(w.Context(), call)
	w.must(err)
	return answer
}

func (w *world) exec(argv ...string) *agenttest.Answer {
	return w.call(agenttest.Exec(&pb.ExecStart{Argv: argv}))
}

func (w *world) pushed(unit string) (lines []string) {
	for _, entry := range w.controller.Seen().Journal {
		if entry.GetUnit() == unit {
			lines = append(lines, string(entry.GetMessage()))
		}
	}
	return lines
}

func TestRunsCommandsUnlessSwitchedOff(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		cat := w.exec("cat")
		w.must(cat.Send(&pb.AnswerResponse{Input: &pb.ExecInput{Stdin: []byte("hello"), CloseStdin: true}}))
		got := cat.Finish()
		w.check("input comes back", got.Stdout == "hello" && got.Status == 0)
		got = w.exec("cat", "/nothing").Finish()
		w.check("errors are kept apart", got.Stdout == "" && got.Stderr != "" && got.Status == 1)
		w.check("an unknown command is 127", w.exec("nonesuch").Finish().Status == 127)
		w.apply(func(d *pb.DesiredState) { d.ExecAllowed = false })
		w.check("it can be switched off", strings.Contains(w.exec("true").Finish().Error, "switched off") && w.ran("true") == 0)
	})
}

func TestEndingACallEndsACommandThatReadsNoInput(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Program("deaf", func(ctx context.Context, _ host.Command) int {
			<-ctx.Done()
			w.WriteFile("/ended", nil, 0o644)
			return 137
		})
		w.converged()
		answer := w.exec("deaf")
		for range 20 {
			w.must(answer.Send(&pb.AnswerResponse{Input: &pb.ExecInput{Stdin: []byte("unread")}}))
		}
		time.Sleep(time.Second)
		answer.End()
		w.within(3*time.Second, "it is killed", func() bool { return w.Exists("/ended") })
	})
}

func TestAnswersLogQueries(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		for _, line := range []string{"one", "two", "three"} {
			w.Log("app.service", "app", line)
		}
		got := w.call(agenttest.Logs(&pb.LogQuery{Units: []string{"app"}, Lines: 2})).Finish()
		w.check("the last two come", slices.Equal(got.Lines, []string{"two", "three"}))
		follow := w.call(agenttest.Logs(&pb.LogQuery{Units: []string{"later"}, Follow: true}))
		defer follow.End()
		w.Log("later.service", "later", "news")
		message, err := follow.Recv()
		w.check("a new line comes", err == nil && string(message.GetEntries()[0].GetMessage()) == "news")
	})
}

func TestPushesEveryLineOnceAcrossAnOutageAndAReboot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		var want []string
		write := func(lines int) {
			for range lines {
				want = append(want, fmt.Sprint("line ", len(want)))
				w.Log("app.service", "app", want[len(want)-1])
				time.Sleep(20 * time.Millisecond)
			}
		}
		write(50)
		w.stop(privateController)
		write(5000)
		w.serve(privateController, nil)
		w.reboot()
		w.check("all came, in order", slices.Equal(w.pushed("app.service"), want) && w.controller.Seen().Dropped == 0)
	})
}

func TestAFloodIsCountedAndHidesNoOtherUnit(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		for range 9000 {
			w.Log("flood.service", "flood", "noise")
		}
		w.Log("app.service", "app", "signal")
		time.Sleep(time.Second)
		dropped := int(w.controller.Seen().Dropped)
		w.check("every line is sent or counted", dropped > 5000 && dropped+len(w.pushed("flood.service")) == 9000)
		w.check("the other unit is heard", len(w.pushed("app.service")) == 1)
	})
}

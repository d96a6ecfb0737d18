package api

import (
	"context"
	"io"
	"strconv"

	"google.golang.org/grpc"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

func (s *clusterService) Exec(stream grpc.BidiStreamingServer[hkctlv1.ExecRequest, hkctlv1.ExecResponse]) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	name, actor := first.GetNode(), callerOf(ctx).name
	if _, err := s.node(name); err != nil {
		return err
	}
	command := "a shell"
	if argv := first.GetStart().GetArgv(); len(argv) > 0 {
		command = strconv.Quote(layout.CommandName(argv[0]))
	}
	if !s.Store.View().Spec.Controller.Exec.On() {
		s.Shared.Events.Auditf(actor, "exec-refused", name, "%s was refused %s on %s", actor, command, name)
		return finding.ExecDisabled.Errorf("running commands on nodes is switched off for this cluster")
	}
	s.Shared.Events.Auditf(actor, "exec", name, "%s ran %s on %s", actor, command, name)

	agent, err := s.calls.place(ctx, name, &hkctlv1.WatchCallsResponse{Call: &hkctlv1.WatchCallsResponse_Exec{Exec: first.GetStart()}})
	if err != nil {
		return err
	}
	go forwardInput(first, stream.Recv, agent)
	err = each(ctx, agent.Next, func(message *hkctlv1.AnswerRequest) error {
		output := message.GetOutput()
		if output == nil {
			return nil
		}
		if output.ExitStatus != nil {
			s.Shared.Events.Auditf(actor, "exec-ended", name, "%s on %s exited with status %d", command, name, output.GetExitStatus())
		}
		return stream.Send(&hkctlv1.ExecResponse{Output: output})
	})
	return lostAgent(name, except(err, io.EOF))
}

// forwardInput ends with either stream. The output side reports what went wrong.
func forwardInput(message *hkctlv1.ExecRequest, next func() (*hkctlv1.ExecRequest, error), agent *answer) {
	for err := error(nil); err == nil; message, err = next() {
		if input := message.GetInput(); input != nil && agent.Send(&hkctlv1.AnswerResponse{Input: input}) != nil {
			return
		}
	}
	_ = agent.Send(&hkctlv1.AnswerResponse{Input: &hkctlv1.ExecInput{CloseStdin: true}})
}

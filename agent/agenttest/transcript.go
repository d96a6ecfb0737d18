package agenttest

import pb "github.com/hkctl/hkctl/proto/hkctl/v1"

// Transcript is all that an agent said in one call.
type Transcript struct {
	Stdout, Stderr, Error string
	// Status is -1 if there was none.
	Status int32
	Lines  []string
}

// Finish reads the rest of the answer, and ends the call.
func (a *Answer) Finish() Transcript {
	defer a.End()
	transcript := Transcript{Status: -1}
	for {
		message, err := a.Recv()
		if err != nil {
			return transcript
		}
		output := message.GetOutput()
		transcript.Stdout += string(output.GetStdout())
		transcript.Stderr += string(output.GetStderr())
		transcript.Error += message.GetError()
		if output != nil && output.ExitStatus != nil {
			transcript.Status = output.GetExitStatus()
		}
		for _, entry := range message.GetEntries() {
			transcript.Lines = append(transcript.Lines, string(entry.GetMessage()))
		}
	}
}

// Exec is the call that runs a command.
func Exec(start *pb.ExecStart) *pb.WatchCallsResponse {
	return &pb.WatchCallsResponse{Call: &pb.WatchCallsResponse_Exec{Exec: start}}
}

// Logs is the call that queries the journal.
func Logs(query *pb.LogQuery) *pb.WatchCallsResponse {
	return &pb.WatchCallsResponse{Call: &pb.WatchCallsResponse_Logs{Logs: query}}
}

package spec

import "testing"

func TestAnOlderControllerIsSparedOnlyTheNATServersCount(t *testing.T) {
	got, err := WithoutKey([]byte(`{"network":{"nat":{"count":2,"type":"cx23"}},"workers":[{"count":3}]}`), "count")
	if want := `{"network":{"nat":{"type":"cx23"}},"workers":[{"count":3}]}`; err != nil || string(got) != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

package machine

import (
	"fmt"
	"strings"
)

// CheckArguments counts a fault's arguments against their description, in which
// optional ones are in brackets and "..." allows any number.
func CheckArguments(name, description string, args []string) error {
	words := strings.Fields(description)
	optional := strings.Count(description, "[")
	if len(args) < len(words)-optional || len(args) > len(words) && !strings.Contains(description, "...") {
		return fmt.Errorf("usage: hk-lab fault %s", strings.TrimSpace(name+" "+description))
	}
	return nil
}

package layout

import "strings"

// CommandName is what events and journals may say of an operator's command, given its first word.
// Arguments may be secrets, and a whole command line may have been quoted as one word.
func CommandName(word string) string {
	if end := strings.IndexAny(word, " \t\n="); end >= 0 {
		return word[:end]
	}
	return word
}

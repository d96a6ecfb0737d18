package sensitive

import (
	"regexp"
	"slices"
	"strings"
)

// minGuess keeps short values from blanking whole logs.
const minGuess = 8

var (
	// tokens and shapes match a secret whatever its key. The group is the secret.
	tokens = []*regexp.Regexp{
		regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|$))`),
		regexp.MustCompile(`(K10[0-9a-f]{64}::[^\s"\\]+)`),
		regexp.MustCompile(`(AGE-SECRET-KEY-1[0-9A-Z]+)`),
		regexp.MustCompile(`\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)`),
	}
	scheme = regexp.MustCompile(`(?i)\b(?:bearer|basic) ([\w.~+/=-]{12,})`)
	shapes = append(slices.Clip(tokens), scheme, regexp.MustCompile(`://[^\s:/@"]*:([^\s/"]+)@`))
	bearer = regexp.MustCompile(`\bBearer ([^\s"']+)`)
	// In these, the first group is a key and the second its value.
	flag          = regexp.MustCompile(`(?:^|[\s"'])--([\w.-]+)[ \t]+("[^"\n]+"|'[^'\n]+'|[^\s"'\\-][^\s"'\\]*)`)
	logAssignment = regexp.MustCompile(`([\w-]+)\\?["']?(?:=|: ?)\\?["']?([^\s"'\\,]{8,})`)
	variable      = regexp.MustCompile(`\bname["']?:\s*["']?([\w.-]+)["']?,?\s+["']?value["']?:[ \t]*([^\n]+)`)

	assignment = regexp.MustCompile(`([\w-]+)(["']?[ \t]*[:=][ \t]*)`)
	blockStart = regexp.MustCompile(`^(?:[|>][-+\d]*|[{\[])$`)
	// secretObject tells a text with a secret that is not on the line of its key.
	secretObject = regexp.MustCompile(`kind["']?:\s*["']?Secret\b`)

	oneWord    = regexp.MustCompile(`^[A-Za-z][a-z]{0,14}$`)
	plainWords = regexp.MustCompile(`^(?:(?:[A-Za-z][a-z]{0,14}|\d{1,5})(?:[-_./: ]+|$))+$`)
)

func isSwitch(text string) bool { return text == "true" || text == "false" }

// hideMatches hides a pattern's last group wherever hides, which gets the first and the last, says so.
func hideMatches(text string, pattern *regexp.Regexp, hides func(key, value string) bool) string {
	var out strings.Builder
	for {
		at := pattern.FindStringSubmatchIndex(text)
		if at == nil {
			return out.String() + text
		}
		start, end := at[len(at)-2], at[len(at)-1]
		out.WriteString(text[:start])
		if hides(text[at[2]:at[3]], text[start:end]) {
			out.WriteString(Hidden)
			text = text[end:]
		} else {
			text = text[start:] // The value may hold another key.
		}
	}
}

// InLog hides what looks like a secret in running text, and leaves ordinary words alone.
func InLog(text string) string {
	for _, shape := range shapes {
		text = hideMatches(text, shape, func(_, _ string) bool { return true })
	}
	certain := func(key string) bool { return CertainKey(key) || strings.HasSuffix(strings.ToLower(key), "secret") }
	hides := func(key, value string) bool { return certain(key) || Key(key) && !plainWords.MatchString(value) }
	return hideMatches(hideMatches(text, logAssignment, hides), flag, hides)
}

// mayHoldSecret spares most texts of a large manifest the patterns, each of which needs one of these.
func mayHoldSecret(text string) bool {
	return slices.ContainsFunc([]string{":", "=", "--", "AGE-", "eyJ", "earer ", "EARER ", "asic ", "ASIC "}, func(part string) bool { return strings.Contains(text, part) })
}

// inValue hides the secrets within a setting, such as a flag, an address or an embedded file, and lists them.
func inValue(text string) (shown string, secrets []string) {
	if !mayHoldSecret(text) {
		return text, nil
	}
	if secretObject.MatchString(text) {
		return Hidden, nil
	}
	// Nothing around a token would tell StandsIn of it, so the whole text goes.
	hasToken := slices.ContainsFunc(tokens, func(token *regexp.Regexp) bool { return token.MatchString(text) })
	always := func(_, value string) bool { secrets = append(secrets, strings.Trim(value, `"' `)); return true }
	byKey := func(key, value string) bool { return Key(key) && !isSwitch(value) && always(key, value) }
	for _, shape := range shapes {
		text = hideMatches(text, shape, func(key, value string) bool {
			return (shape != scheme || !oneWord.MatchString(value)) && always(key, value)
		})
	}
	text = hideMatches(text, bearer, always)
	if hasToken {
		return Hidden, secrets
	}
	for _, entry := range variable.FindAllStringSubmatch(text, -1) {
		if Key(entry[1]) && blockStart.MatchString(entry[2]) {
			return Hidden, secrets
		}
	}
	lines := strings.Split(hideMatches(hideMatches(text, variable, byKey), flag, byKey), "\n")
	// below is the indent of a secret's key whose value is on the following lines.
	below := -1
	for i, line := range lines {
		body := strings.TrimLeft(line, " \t")
		indent := len(line) - len(body)
		if body == "" {
			continue
		}
		if below >= 0 && (indent > below || indent == below && strings.HasPrefix(body, "- ")) {
			lines[i] = line[:indent] + Hidden
			continue
		}
		below = -1
		for _, at := range assignment.FindAllStringSubmatchIndex(line, -1) {
			key, value := line[at[2]:at[3]], strings.TrimSpace(line[at[1]:])
			isImageTag := line[at[4]:at[5]] == ":" && value != "" && !CertainKey(key)
			if isImageTag || !Key(key) || isSwitch(value) {
				continue
			}
			if value == "" || blockStart.MatchString(value) {
				below = indent
			} else if always(key, value) {
				lines[i] = line[:at[1]] + Hidden
			}
			break
		}
	}
	return strings.Join(lines, "\n"), secrets
}

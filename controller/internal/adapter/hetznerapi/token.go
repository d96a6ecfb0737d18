package hetznerapi

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/BurntSushi/toml"

	"github.com/hkctl/hkctl/controller/internal/base/plaintext"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// maxTokenFile bounds what is read of a token file or of the hcloud CLI's configuration.
const maxTokenFile = 1 << 20

// FindToken returns the token in HCLOUD_TOKEN, in the file named by
// HCLOUD_TOKEN_FILE, or in the hcloud CLI's active context, in that order.
// Its errors carry a finding, and never the token.
func FindToken(getenv func(string) string) (string, error) {
	if token := getenv("HCLOUD_TOKEN"); trim(token) != "" {
		return CleanToken(token, "HCLOUD_TOKEN")
	}
	if path := getenv("HCLOUD_TOKEN_FILE"); path != "" {
		text, err := readSmall(path)
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			// The path is left out: it is the token itself if the two variables were mixed up.
			return "", finding.TokenMissing.Errorf("cannot read the file that HCLOUD_TOKEN_FILE names: %v", failed.Err)
		}
		return CleanToken(text, "the file "+strconv.Quote(path))
	}
	return contextToken(getenv)
}

// CleanToken trims a token, and refuses one with a stray character. The source names where it came from.
func CleanToken(token, source string) (string, error) {
	token = trim(token)
	if token == "" {
		return "", finding.TokenMissing.Errorf("%s holds no Hetzner token", source)
	}
	at := strings.IndexFunc(token, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
	})
	if at < 0 {
		return token, nil
	}
	stray, size := utf8.DecodeRuneInString(token[at:])
	where := "has, at position " + strconv.Itoa(at+1) + ","
	switch {
	case at == 0:
		where = "starts with"
	case at+size == len(token):
		where = "ends with"
	}
	return "", finding.TokenMalformed.Errorf("the Hetzner token in %s %s a stray %s", source, where, describe(stray))
}

func describe(r rune) string {
	switch r {
	case '"':
		return `double quote (")`
	case '\'':
		return "single quote (')"
	case '“', '”', '‘', '’', '`':
		return "quote (" + string(r) + ")"
	case ' ':
		return "space"
	case '\r', '\n':
		return "line break"
	}
	return "character " + strconv.QuoteRuneToASCII(r)
}

// trim also drops the byte order mark that $(cat file) carries into a variable.
func trim(token string) string { return strings.TrimSpace(plaintext.Decode([]byte(token))) }

func contextToken(getenv func(string) string) (string, error) {
	missing := finding.TokenMissing.Errorf("no Hetzner token: HCLOUD_TOKEN and HCLOUD_TOKEN_FILE are not set, and the hcloud CLI has no active context")
	path := getenv("HCLOUD_CONFIG")
	if path == "" {
		if getenv("HOME") == "" {
			return "", missing
		}
		// The hcloud CLI uses this path on macOS too, and ignores XDG_CONFIG_HOME.
		path = filepath.Join(getenv("HOME"), ".config", "hcloud", "cli.toml")
	}
	text, err := readSmall(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", missing
	} else if err != nil {
		return "", finding.TokenMissing.Errorf("cannot read the hcloud CLI's configuration: %v", err)
	}
	var config struct {
		Active   string `toml:"active_context"`
		Contexts []struct{ Name, Token string }
	}
	if _, err := toml.Decode(text, &config); err != nil {
		// The parser's message may quote the token.
		where := ""
		if syntax, ok := errors.AsType[toml.ParseError](err); ok {
			where = " at line " + strconv.Itoa(syntax.Position.Line)
		}
		return "", finding.TokenMissing.Errorf("the hcloud CLI's configuration %q is malformed%s", path, where)
	}
	name := cmp.Or(getenv("HCLOUD_CONTEXT"), config.Active)
	if name == "" {
		return "", missing
	}
	for _, context := range config.Contexts {
		if context.Name == name {
			return CleanToken(context.Token, "the hcloud CLI's context "+strconv.Quote(name))
		}
	}
	return "", finding.TokenMissing.Errorf("the hcloud CLI's configuration %q has no context %q", path, name)
}

func readSmall(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxTokenFile))
	return plaintext.Decode(data), err
}

// Package sensitive guesses what is a secret, by its key or its shape. All that hides secrets asks it.
package sensitive

import (
	"regexp"
	"slices"
	"strings"
)

// Hidden stands in for a secret's value.
const Hidden = "[redacted]"

var (
	certainEndings = strings.Fields("password passwd passphrase token apikey accesskey secretkey privatekey clientsecret vpnauth datastoreendpoint")
	secretWords    = strings.Fields("pass pw pwd psk credential cred authorization salt")
	// formats follow the word that counts, as in SECRET_KEY_BASE and client-key-data.
	formats = strings.Fields("value data b base hash pem json string plain raw")
	// attributes end a key that describes a secret.
	attributes = strings.Fields("name file path dir mode type selector annotation label length policy url")
	// references are the keys that say where a secret is, or of which kind.
	references = strings.Fields("name namespace secretname path mountpath subpath defaultmode kind type description")
	// openKeys come before a "key" that is public, or is the name of an entry.
	openKeys = strings.Fields("topology label annotation taint toleration selector match public pub site cache sort partition " +
		"routing group map config name user username password url")
	// secretKeys come before "keys" that are secrets. Most others are public, as ssh_keys are.
	secretKeys = strings.Fields("api access secret private encryption signing license")
	// openSecrets come before a "secret" that is a Secret's name, or a product's.
	openSecrets = strings.Fields("pull from tls external sealed")

	word = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
	// acronymEnd finds the start of Pass in DBPass.
	acronymEnd = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)
)

// words splits a key at capitals, digits and punctuation, and gives each word in lower case.
func words(key string) []string {
	all := word.FindAllString(acronymEnd.ReplaceAllString(key, "$1 $2"), -1)
	for i := range all {
		all[i] = strings.ToLower(all[i])
	}
	return all
}

func among(list []string, word string) bool {
	return slices.Contains(list, word) || slices.Contains(list, strings.TrimSuffix(word, "s"))
}

func endsCertainly(text string) bool {
	return slices.ContainsFunc(certainEndings, func(ending string) bool { return strings.HasSuffix(text, ending) })
}

// CertainKey reports whether a key leaves no doubt that its value is a secret, whatever that reads.
func CertainKey(key string) bool {
	return endsCertainly(strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(key, "-", ""), "_", "")))
}

// Key reports whether a key looks like one that holds secrets.
func Key(key string) bool {
	if CertainKey(key) {
		return true
	}
	all := words(key)
	for len(all) > 1 && among(formats, all[len(all)-1]) {
		all = all[:len(all)-1]
	}
	if len(all) == 0 || isReference(key) || among(attributes, all[len(all)-1]) {
		return false
	}
	last, previous := all[len(all)-1], ""
	if len(all) > 1 {
		previous = all[len(all)-2]
	}
	switch {
	case last == "key":
		return previous != "" && !among(openKeys, previous)
	case last == "keys":
		return among(secretKeys, previous)
	case strings.HasSuffix(strings.TrimSuffix(last, "s"), "secret"):
		return !among(openSecrets, previous) && !strings.Contains(last, "pull")
	default:
		return among(secretWords, last) && previous != "proxy" || endsCertainly(strings.TrimSuffix(previous+last, "s")) ||
			slices.Contains(all, "password")
	}
}

// isReference reports whether a key says where a secret is, so that its value is none even under a secret's key.
func isReference(key string) bool {
	all := words(key)
	if len(all) == 0 || CertainKey(key) {
		return false
	}
	joined := strings.Join(all, "")
	return slices.Contains(all, "existing") || among([]string{"ref"}, all[len(all)-1]) || slices.Contains(references, joined) ||
		strings.HasSuffix(joined, "secretname") || strings.HasSuffix(joined, "passwordkey")
}

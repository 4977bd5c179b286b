package wire

import "time"

// Duration is a length of time in a spec, such as 90s or 1h30m. The schema admits only what Go can parse.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h))+$`
type Duration string

// Or returns the duration, or fallback if it is unset.
func (d Duration) Or(fallback time.Duration) time.Duration {
	parsed, err := time.ParseDuration(string(d))
	if err != nil {
		return fallback
	}
	return parsed
}

// Package manual follows the tutorial and the recipes in docs/, as they stand in their pages.
package manual

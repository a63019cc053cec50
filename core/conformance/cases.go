package conformance

import "slices"

// Cases returns the suite's own cases.
func Cases() []Case {
	return slices.Concat(
		publishCases, fieldCases, limitCases,
		sourceCases, memberCases, orderCases, retryCases, deadLetterCases, shutdownCases,
		filterCases, timeCases, batchCases, dedupCases, middlewareCases, rpcCases,
		faultCases, lifecycleCases, wireCases, configCases, topologyCases, adminCases, capabilityCases,
	)
}

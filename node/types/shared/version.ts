/** Compares dotted release numbers. An empty `version` is earlier than any other. */
export function isEarlierVersion(version: string, reference: string): boolean {
  return version.localeCompare(reference, 'en', { numeric: true }) < 0;
}

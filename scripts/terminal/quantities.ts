/** Formats durations, sizes and counts compactly for tables. An undefined value is a dash. */

const NONE = '-';
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

function formatWithUnit(value: number | undefined, step: number, units: string[]): string {
  if (value === undefined) return NONE;
  const power = Math.min(units.length - 1, Math.max(0, Math.floor(Math.log(value) / Math.log(step))));
  const scaled = value / step ** power;
  return `${Number(scaled.toFixed(scaled < 10 ? 1 : 0))}${units[power]}`;
}

export const formatDuration = (micros?: number) => formatWithUnit(micros, 1000, ['us', 'ms', 's']);
export const formatSize = (bytes?: number) => formatWithUnit(bytes, 1024, ['B', 'K', 'M', 'G', 'T']);
export const formatCount = (value?: number) => (value === undefined ? NONE : compact.format(Math.round(value)));

/** Reads the text of INFO and CLUSTER INFO. */

function parsePairs(parts: string[], separator: string): Record<string, string> {
  return Object.fromEntries(
    parts.flatMap((part) => {
      const separatorIndex = part.indexOf(separator);
      return separatorIndex < 0 ? [] : [[part.slice(0, separatorIndex), part.slice(separatorIndex + 1)]];
    }),
  );
}

/** Returns the fields of all sections. */
export function parseInfo(text: string): Record<string, string> {
  return parsePairs(text.split('\r\n'), ':');
}

/** Returns the parts of a value such as `calls=2,usec=9`. */
export function parseInfoValue(value: string): Record<string, string> {
  return parsePairs(value.split(','), '=');
}

/** Escapes control characters, so that an untrusted path, key or name cannot inject newlines or terminal sequences. */
export function escapeControlCharacters(text: string): string {
  return text.replace(/\p{Cc}/gu, encodeURIComponent);
}

/** Escapes control characters except newlines, for multi-line reports that include text from nodes. */
export function escapeLines(text: string): string {
  return text.split('\n').map(escapeControlCharacters).join('\n');
}

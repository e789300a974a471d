/** Formats a Markdown table, for the tests that generate documentation pages. */
export function formatMarkdownTable(header: string[], rows: string[][]): string {
  return [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

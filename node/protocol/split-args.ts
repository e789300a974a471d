/** Splits a line into arguments, with the quoting that inline commands and configuration files share. */

const ESCAPES: Record<string, string> = { n: '\n', r: '\r', t: '\t', b: '\b', a: '\x07' };
const SPACE = /[ \t\n\v\f\r]/;
const ESCAPE_IN_DOUBLE_QUOTES = /\\(?:x([0-9a-fA-F]{2})|(.))/sy;

/**
 * `line` and the arguments are byte strings. Double quotes allow backslash escapes and `\xHH`; single quotes allow only
 * `\'`. Returns undefined if a quote is not closed.
 */
export function splitArgs(line: string): string[] | undefined {
  const args: string[] = [];
  let arg: string | undefined;
  let quote = '';
  for (let index = 0; index < line.length; index++) {
    const char = line[index];
    if (quote === '' && SPACE.test(char)) {
      if (arg !== undefined) args.push(arg);
      arg = undefined;
      continue;
    }
    arg ??= '';
    ESCAPE_IN_DOUBLE_QUOTES.lastIndex = index;
    const escaped = quote === '"' ? ESCAPE_IN_DOUBLE_QUOTES.exec(line) : null;
    if (escaped) {
      const [match, hex, plain] = escaped;
      arg += hex ? String.fromCharCode(Number.parseInt(hex, 16)) : (ESCAPES[plain] ?? plain);
      index += match.length - 1;
    } else if (quote === "'" && line.startsWith("\\'", index)) arg += line[++index];
    else if (char === quote) quote = '';
    else if (quote === '' && (char === '"' || char === "'")) quote = char;
    else arg += char;
  }
  if (quote !== '') return undefined;
  if (arg !== undefined) args.push(arg);
  return args;
}

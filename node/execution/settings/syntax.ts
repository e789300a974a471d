/** Parses and formats one line of redis.conf. Lines are byte strings; arguments are decoded text. */

import { splitArgs } from '../../protocol/split-args.ts';
import { ConfigError, type Directive } from './directive.ts';
import { decodeText, encodeText, ValueError } from './value-types.ts';

/** Returns undefined for a comment or an empty line. Errors never quote the line, which may contain a password. */
export function parseLine(line: string, location: string): Directive | undefined {
  if (/^[ \t]*#/.test(line)) return undefined;
  const tokens = splitArgs(line);
  if (!tokens) throw new ConfigError('syntax', location, 'unterminated quote. Close it on the same line.');
  if (tokens.length === 0) return undefined;
  // Redis would parse the comment as more values: `bind 127.0.0.1 # 0.0.0.0` must not listen on all interfaces.
  // In a user's rules, # also starts a password hash.
  const commentStart = /^user$/i.test(tokens[0]) ? /^#(?![\da-f]{64}$)/ : /^#/;
  if (tokens.slice(2).some((token) => commentStart.test(token))) {
    throw new ConfigError('syntax', location, 'a comment cannot follow a setting. Move it to a line of its own.');
  }
  try {
    const [name, ...args] = tokens.map(decodeText);
    return { name: name.toLowerCase(), args, location };
  } catch (error) {
    if (!(error instanceof ValueError)) throw error;
    throw new ConfigError('invalid-encoding', location, 'this line is not UTF-8 text. Save the file as UTF-8.');
  }
}

function quoteToken(token: string): string {
  if (/^[^\s\p{Cc}"'\\]+$/u.test(token)) return encodeText(token);
  const escaped = encodeText(token.replace(/["\\]/g, '\\$&'));
  return `"${escaped.replace(/[^ -~\x80-\xff]/g, (control) => `\\x${Buffer.from(control).toString('hex')}`)}"`;
}

export function formatLine(tokens: readonly string[]): string {
  return tokens.map(quoteToken).join(' ');
}

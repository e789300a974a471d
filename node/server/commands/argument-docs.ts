/**
 * Parses a command's `syntax` into the argument tree of COMMAND DOCS, from which valkey-cli builds its hints.
 *
 * An upper-case name is a literal token, `[ ]` is optional, `< >` and `( )` group, `|` separates choices and `...`
 * repeats.
 */
import { isDeepStrictEqual } from 'node:util';
import { type ReplyTree, toSetReply, toStatusReply } from '../../protocol/reply-tree.ts';

interface Argument {
  name: string;
  type: 'key' | 'string' | 'pure-token' | 'oneof' | 'block';
  token?: string;
  optional?: true;
  multiple?: true;
  parts?: Argument[];
}

export function buildArgumentDocs(syntax: string): ReplyTree {
  const root = parseChoices(syntax.match(/[[\]<>()|]|[^\s[\]<>()|]+/g) ?? []);
  const isPlainBlock = root.type === 'block' && !root.optional && !root.multiple;
  return (isPlainBlock ? (root.parts ?? []) : [root]).map(toTree);
}

/** Consumes `tokens` up to and including the bracket that closes the group. */
function parseChoices(tokens: string[]): Argument {
  const choices = [parseSequence(tokens)];
  while (tokens.shift() === '|') choices.push(parseSequence(tokens));
  return createGroup('oneof', choices);
}

function parseSequence(tokens: string[]): Argument {
  const parts: Argument[] = [];
  let isRepeated = false;
  while (tokens.length > 0 && !/^[\]>)|]$/.test(tokens[0])) {
    const token = tokens.shift() as string;
    if (token === '...') isRepeated = true;
    else if (token === '[') addOptional(parts, parseChoices(tokens));
    else if (token === '<' || token === '(') parts.push(parseChoices(tokens));
    else if (!/[a-z]/.test(token)) parts.push({ name: token.toLowerCase(), type: 'pure-token', token });
    else parts.push({ name: token, type: token === 'key' ? 'key' : 'string' });
  }
  return { ...createGroup('block', parts), ...(isRepeated && { multiple: true }) };
}

/** `a b [a b ...]` is one argument that repeats. */
function addOptional(parts: Argument[], optionalArgument: Argument): void {
  const { multiple, ...singleOccurrence } = optionalArgument;
  const count = singleOccurrence.type === 'block' ? (singleOccurrence.parts?.length ?? 1) : 1;
  const repeatsTail =
    multiple && parts.length >= count && isDeepStrictEqual(singleOccurrence, createGroup('block', parts.slice(-count)));
  if (repeatsTail) parts.splice(-count, count, optionalArgument);
  else parts.push({ ...optionalArgument, optional: true });
}

function createGroup(type: 'oneof' | 'block', parts: Argument[]): Argument {
  return parts.length === 1 ? parts[0] : { name: parts.map(({ name }) => name).join('-'), type, parts };
}

function toTree(argument: Argument): ReplyTree {
  const { name, type, token, parts } = argument;
  const flags = (['optional', 'multiple'] as const).filter((flag) => argument[flag]);
  return {
    name,
    type,
    display_text: parts ? undefined : name,
    token,
    flags: flags.length > 0 ? toSetReply(flags.map(toStatusReply)) : undefined,
    arguments: parts?.map(toTree),
  };
}

/** Writes nested data as one reply, for the reports that are off the hot path. */
import type { RespWriter } from './resp-writer.ts';

/** A string is sent as UTF-8 and a number as an integer. An object is a map of its defined fields. */
export type ReplyTree =
  | string
  | number
  | null
  | readonly ReplyTree[]
  | { readonly [field: string]: ReplyTree | undefined }
  /** Writes any other type itself. */
  | ((reply: RespWriter) => void);

export function writeTree(reply: RespWriter, tree: ReplyTree): void {
  if (tree === null) reply.null();
  else if (typeof tree === 'string') reply.bulkUtf8(tree);
  else if (typeof tree === 'number') reply.integer(tree);
  else if (typeof tree === 'function') tree(reply);
  else if (Array.isArray(tree)) {
    reply.array(tree.length);
    for (const element of tree) writeTree(reply, element);
  } else {
    const fields = Object.entries(tree).filter((field): field is [string, ReplyTree] => field[1] !== undefined);
    reply.map(fields.length);
    for (const [name, value] of fields) {
      reply.bulkUtf8(name);
      writeTree(reply, value);
    }
  }
}

export function toSetReply(elements: readonly ReplyTree[]): ReplyTree {
  return (reply) => {
    reply.set(elements.length);
    for (const element of elements) writeTree(reply, element);
  };
}

export function toStatusReply(text: string): ReplyTree {
  return (reply) => reply.status(text);
}

export function toDoubleReply(value: number): ReplyTree {
  return (reply) => reply.double(value);
}

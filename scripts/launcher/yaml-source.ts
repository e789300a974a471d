/** A parsed YAML document that maps keys to line numbers, for error messages. */
import { type Document, isAlias, isMap, isScalar, LineCounter, parseDocument, visit } from 'yaml';
import { UserError } from '../terminal/user-error.ts';

export class YamlSource {
  readonly data: unknown;
  readonly file: string;
  private readonly lines = new LineCounter();
  private readonly document: Document;

  constructor(file: string, text: string) {
    this.file = file;
    // The failsafe schema keeps each value as it was typed: a password 0123 must not become the number 123.
    this.document = parseDocument(text, { schema: 'failsafe', lineCounter: this.lines, prettyErrors: false });
    const [error] = this.document.errors;
    if (error) {
      const fix = 'Write each key once, as "name: value", indent with spaces, and quote a value that has symbols.';
      throw this.createErrorAtOffset(error.pos[0], `${error.message}. ${fix}`);
    }
    // An unquoted password such as !secret would silently parse as an empty value with a tag.
    visit(this.document, {
      Node: (_, node) => {
        if (!isAlias(node) && !node.tag && !node.anchor) return;
        throw this.createErrorAtOffset(
          node.range?.[0] ?? 0,
          'a value that starts with *, & or ! is special in YAML. Put it in quotes.',
        );
      },
    });
    this.data = this.document.toJS() || {};
  }

  /** True for `name:` with nothing after it but a comment, and false for `name: ""`. */
  isValueMissing(path: PropertyKey[]): boolean {
    const node = this.document.getIn(path, true);
    return isScalar(node) && node.type === 'PLAIN' && node.value === '';
  }

  createError(path: PropertyKey[], problem: string): UserError {
    const parent = this.document.getIn(path.slice(0, -1), true);
    const keys = isMap(parent) ? parent.items.map(({ key }) => key).filter(isScalar) : [];
    return this.createErrorAtOffset(keys.find(({ value }) => value === path.at(-1))?.range?.[0] ?? 0, problem);
  }

  private createErrorAtOffset(offset: number, problem: string): UserError {
    return new UserError(`${this.file}:${this.lines.linePos(offset).line}: ${problem}`);
  }
}

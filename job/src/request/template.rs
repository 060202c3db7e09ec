//! Text with `{{field}}`, `{{env.NAME}}` and `{{token}}` in it.

use std::fmt::Write;

use anyhow::{Context, Result, bail, ensure};
use serde_json::value::RawValue;

use super::escape::{Escape, Syntax, check_segment, is_empty_or_dots};
use super::token::marker;
use crate::json::{Fields, is_null, text_of};
use crate::secrets::{Secrets, TOKEN};

/// Text whose placeholders each know how to escape their value. Values are never expanded again.
#[derive(Default)]
pub(super) struct Template {
    pieces: Vec<Piece>,
}

enum Piece {
    Text(String),
    Field {
        name: String,
        escape: Escape,
        is_optional: bool,
    },
    Variable {
        name: String,
        escaped: String,
    },
}

/// What stands for an `{{env.NAME}}` or a `{{token}}`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Variables {
    Values,
    Placeholders,
}

impl Template {
    /// Reads a template for `syntax`, taking variables from `secrets`. `{{{{` stands for `{{`.
    pub(super) fn parse(text: &str, syntax: Syntax, secrets: &mut Secrets) -> Result<Self> {
        let mut template = Self::default();
        template.append(text, syntax, secrets)?;
        Ok(template)
    }

    pub(super) fn append(
        &mut self,
        text: &str,
        mut syntax: Syntax,
        secrets: &mut Secrets,
    ) -> Result<()> {
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("{{") {
            self.pieces.push(Piece::Text(syntax.literal(before)));
            if let Some(after) = after.strip_prefix("{{") {
                self.pieces.push(Piece::Text(syntax.literal("{{")));
                rest = after;
                continue;
            }
            let after = after.strip_prefix('{').map_or(after, |after| {
                self.pieces.push(Piece::Text(syntax.literal("{")));
                after
            });
            let (name, after) = after
                .split_once("}}")
                .context("a {{ is never closed; write {{{{ to send the braces themselves")?;
            let (name, escape) = match (name.trim().strip_suffix(":json"), syntax.placeholder()?) {
                (None, escape) => (name.trim(), escape),
                (Some(name), Escape::JsonValue) => (name.trim_end(), Escape::JsonText),
                (Some(name), _) => {
                    bail!("{{{{{name}:json}}}} belongs in a JSON body, outside quotes")
                }
            };
            ensure!(!name.is_empty(), "{{{{}}}} names no field");
            self.pieces.push(match name.strip_prefix("env.") {
                Some(variable) => {
                    let mut escaped = String::new();
                    let written = escape.write(
                        &secrets.read(variable, matches!(syntax, Syntax::Url(_)))?,
                        &mut escaped,
                    );
                    written.with_context(|| format!("${variable} cannot be used"))?;
                    Piece::Variable {
                        name: name.into(),
                        escaped,
                    }
                }
                None if let Some(token) = secrets.token().filter(|_| name == TOKEN) => {
                    let escaped = marker(token, escape)?;
                    secrets.add_marker(&escaped);
                    Piece::Variable {
                        name: name.into(),
                        escaped,
                    }
                }
                None => Piece::Field {
                    name: name.into(),
                    escape,
                    is_optional: false,
                },
            });
            rest = after;
        }
        self.pieces.push(Piece::Text(syntax.literal(rest)));
        Ok(())
    }

    /// The names of the fields that it needs.
    pub(super) fn fields(&self) -> impl Iterator<Item = &str> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Field { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// Lets a row lack that field. It is then empty, or `null` as a JSON value.
    pub(super) fn make_optional(&mut self, field: &str) {
        for piece in &mut self.pieces {
            if let Piece::Field {
                name, is_optional, ..
            } = piece
            {
                *is_optional |= name == field;
            }
        }
    }

    pub(super) fn has_variables(&self) -> bool {
        self.pieces
            .iter()
            .any(|piece| matches!(piece, Piece::Variable { .. }))
    }

    pub(super) fn has_token(&self) -> bool {
        let is_token =
            |piece: &Piece| matches!(piece, Piece::Variable { name, .. } if name == TOKEN);
        self.pieces.iter().any(is_token)
    }

    pub(super) fn render(&self, fields: &Fields<'_>, variables: Variables) -> Result<String> {
        self.render_with(|name| fields.get(name), variables)
    }

    /// What it gives for a harmless row, to find the mistakes that no row could make up for.
    pub(super) fn sample(&self) -> Result<String> {
        let one = RawValue::from_string("\"1\"".into())?;
        self.render_with(|_| Some(&one), Variables::Values)
    }

    fn render_with<'a>(
        &self,
        field: impl Fn(&str) -> Option<&'a RawValue>,
        variables: Variables,
    ) -> Result<String> {
        let unusable = |name| format!("the {name:?} field cannot be used");
        let (mut out, mut doubtful) = (String::new(), Vec::new());
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => out.push_str(text),
                Piece::Variable { name, escaped } => match variables {
                    Variables::Values => out.push_str(escaped),
                    Variables::Placeholders => write!(out, "{{{{{name}}}}}")?,
                },
                Piece::Field {
                    name,
                    escape,
                    is_optional,
                } => match field(name) {
                    Some(value) if *escape == Escape::JsonValue => out.push_str(value.get()),
                    Some(value) if !is_null(value) || *escape == Escape::JsonText => {
                        let text = text_of(value).with_context(|| unusable(name))?;
                        if matches!(escape, Escape::Authority | Escape::Path)
                            && is_empty_or_dots(&text)
                        {
                            doubtful.push((name, out.len()));
                        }
                        escape
                            .write(&text, &mut out)
                            .with_context(|| unusable(name))?;
                    }
                    _ if *is_optional && matches!(escape, Escape::JsonValue | Escape::JsonText) => {
                        out.push_str("null")
                    }
                    _ if *is_optional => {}
                    _ => bail!("the row has no {name:?} field"),
                },
            }
        }
        // Only the URL that is sent shows where its values have landed.
        if variables == Variables::Values {
            for (name, at) in doubtful {
                check_segment(&out, at).with_context(|| unusable(name))?;
            }
        }
        Ok(out)
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn render(template: &str, syntax: Syntax, value: &str) -> Result<String> {
        let row = json!({ "v": value }).to_string();
        let template = Template::parse(template, syntax, &mut Secrets::default())?;
        template.render(&Fields::parse(&row)?, Variables::Values)
    }

    const VALUE: &str = r#"(?s)([./\\?#&=%"{}\n ]|.){0,12}"#;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_template_panics(template in r#"(\{\{v\}\}|[{}"\\/?: ]|env\.|\PC){0,12}"#, value in VALUE) {
            for syntax in [Syntax::TEXT, Syntax::URL, Syntax::JSON, Syntax::FormValue] {
                let _ = render(&template, syntax, &value);
            }
        }

        #[test]
        fn any_value_arrives_whole_in_json(value in VALUE) {
            let body = render(r#"["\\", "\"{{v}}", {{v}}]"#, Syntax::JSON, &value).unwrap();
            prop_assert_eq!(serde_json::from_str::<Value>(&body)?, json!(["\\", format!("\"{value}"), value]));
        }

        #[test]
        fn any_value_arrives_whole_in_a_url_or_is_refused(value in VALUE) {
            let Ok(url) = render("http://a.test/x/{{v}}?q={{v}}", Syntax::URL, &value) else {
                prop_assert!(matches!(&*value, "" | "." | ".."));
                return Ok(());
            };
            let request = reqflow_core::Request::get(url);
            let (path, query) = request.url().strip_prefix("http://a.test/x/").unwrap().split_once("?q=").unwrap();
            for part in [path, query] {
                prop_assert!(!part.contains(['/', '&']));
                prop_assert_eq!(percent_decode_str(part).decode_utf8()?, &*value);
            }
        }
    }
}

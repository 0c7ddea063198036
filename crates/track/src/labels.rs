//! The counters of each label.

use std::collections::{BTreeMap, HashMap};

use vramkit_core::Label;
use vramkit_sync::FastHash;

use crate::Totals;

/// Bounds the memory of a program that makes up a label for each request.
const MOST_LABELS: usize = 1 << 16;

/// Names a label that has counters.
#[derive(Clone, Copy, Default)]
pub struct LabelKey(u32);

struct Account {
    label: Label,
    outer: Option<LabelKey>,
    totals: Totals,
}

pub struct Labels {
    /// The first is for blocks with no label.
    accounts: Vec<Account>,
    keys: HashMap<Label, LabelKey, FastHash>,
}

impl Labels {
    pub fn new() -> Self {
        let unlabelled =
            Account { label: Label::default(), outer: None, totals: Totals::default() };
        Self { accounts: vec![unlabelled], keys: HashMap::default() }
    }

    #[inline]
    pub fn key(&mut self, label: &Label) -> LabelKey {
        if label.as_str().is_empty() {
            return LabelKey::default();
        }
        self.keys.get(label).copied().unwrap_or_else(|| self.add(label))
    }

    /// Adds the scopes around `label` first. When there is no room, the nearest of them stands in.
    #[cold]
    fn add(&mut self, label: &Label) -> LabelKey {
        let scopes = Vec::from_iter(std::iter::successors(Some(label.clone()), Label::outer));
        let mut outer = None;
        for label in scopes.into_iter().rev() {
            if let Some(&key) = self.keys.get(&label) {
                outer = Some(key);
            } else if self.keys.len() < MOST_LABELS {
                let key = LabelKey(self.accounts.len() as u32);
                self.keys.insert(label.clone(), key);
                self.accounts.push(Account { label, outer, totals: Totals::default() });
                outer = Some(key);
            }
        }
        outer.unwrap_or_default()
    }

    pub fn label(&self, key: LabelKey) -> &Label {
        &self.accounts[key.0 as usize].label
    }

    /// Changes the counters of a label and of each scope around it.
    #[inline]
    pub fn update(&mut self, key: LabelKey, change: impl Fn(&mut Totals)) {
        let mut next = Some(key);
        while let Some(key) = next {
            let account = &mut self.accounts[key.0 as usize];
            change(&mut account.totals);
            next = account.outer;
        }
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Totals> {
        self.accounts.iter_mut().map(|account| &mut account.totals)
    }

    pub fn of(&self, path: &str) -> Option<Totals> {
        let account = self.accounts.iter().find(|account| account.label.as_str() == path)?;
        Some(account.totals)
    }

    /// The labels that have had a block.
    pub fn used(&self) -> BTreeMap<Label, Totals> {
        let used = self.accounts.iter().filter(|account| account.totals.allocations > 0);
        used.map(|account| (account.label.clone(), account.totals)).collect()
    }
}

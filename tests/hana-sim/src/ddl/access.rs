//! Schemas, users, roles and grants.

use super::Change;
use crate::catalog::{Catalog, Grant, Header, Key, SYSTEM, Target, User, allowed};
use crate::error::{Error, Result, fail};
use crate::hana::Verifier;
use crate::sql::ast::{GrantOn, Name, UserChange};
use std::sync::Arc;

/// A schema takes them all.
pub const OBJECT_PRIVILEGES: [&str; 12] = [
    "CREATE ANY",
    "EXECUTE",
    "ALTER",
    "DELETE",
    "DROP",
    "INDEX",
    "INSERT",
    "REFERENCES",
    "SELECT",
    "SELECT METADATA",
    "TRIGGER",
    "UPDATE",
];

pub const SYSTEM_PRIVILEGES: [&str; 11] = [
    "CATALOG READ",
    "CREATE SCHEMA",
    "DATA ADMIN",
    "EXPORT",
    "IMPORT",
    "LOG ADMIN",
    "MONITOR ADMIN",
    "ROLE ADMIN",
    "SESSION ADMIN",
    "USER ADMIN",
    "WORKLOAD ADMIN",
];

/// `kind` is one of those of the catalog's `objects`.
pub fn privileges_on(kind: &str) -> &'static [&'static str] {
    match kind {
        "FUNCTION" => &["EXECUTE", "ALTER", "DROP"],
        "SYNONYM" => &[],
        _ => &OBJECT_PRIVILEGES[2..],
    }
}

pub fn add_standard_roles(catalog: &mut Catalog) {
    catalog.roles.extend(["PUBLIC".into(), "MONITORING".into()]);
    catalog.grants.insert(
        "MONITORING".into(),
        Arc::new(vec![Grant { privilege: "CATALOG READ".into(), on: Target::System, grantable: false }]),
    );
}

impl Change<'_> {
    fn require_system(&self, privilege: &str) -> Result<()> {
        allowed(self.catalog.has_system(self.user, privilege))
    }

    fn existing_user(&self, name: &str) -> Result<User> {
        self.catalog.users.get(name).map(|user| (**user).clone()).ok_or_else(|| Error::new(332, name))
    }

    pub(super) fn create_schema(&mut self, name: &str, owner: Option<&str>) -> Result<()> {
        self.require_system("CREATE SCHEMA")?;
        self.add_schema(name, owner.unwrap_or(self.user))
    }

    fn add_schema(&mut self, name: &str, owner: &str) -> Result<()> {
        self.existing_user(owner)?;
        match self.catalog.schemas.insert(name.to_owned(), self.header(owner)) {
            Some(_) => fail(386, name),
            None => Ok(()),
        }
    }

    pub(super) fn create_user(&mut self, name: &str, password: &str, must_change: bool) -> Result<()> {
        self.require_system("USER ADMIN")?;
        if self.catalog.users.contains_key(name) || self.catalog.roles.contains(name) {
            return fail(331, name);
        }
        let user =
            User { header: self.header(self.user), verifier: Verifier::new(password), must_change, active: true };
        self.catalog.users.insert(name.to_owned(), Arc::new(user));
        self.add_schema(name, name)
    }

    pub(super) fn alter_user(&mut self, name: &str, change: &UserChange) -> Result<()> {
        if name != self.user || !matches!(change, UserChange::Password(..)) {
            self.require_system("USER ADMIN")?;
        }
        let mut user = self.existing_user(name)?;
        match change {
            UserChange::Password(password) => (user.verifier, user.must_change) = (Verifier::new(password), false),
            UserChange::ResetAttempts => self.server.count(name, |usage| usage.invalid_attempts = 0),
            UserChange::Active(active) => user.active = *active,
            UserChange::ForceChange => user.must_change = true,
            UserChange::Nothing => {}
        }
        self.catalog.users.insert(name.to_owned(), Arc::new(user));
        Ok(())
    }

    pub(super) fn drop_user(&mut self, name: &str, cascade: bool) -> Result<()> {
        self.require_system("USER ADMIN")?;
        self.existing_user(name)?;
        allowed(name != SYSTEM)?;
        self.remove_owned(|_, header| header.owner == name, cascade)?;
        self.catalog.users.remove(name);
        self.catalog.grants.remove(name);
        self.server.usage.lock().remove(name);
        self.server.links().iter().filter(|link| link.user == name).for_each(|link| link.cut());
        Ok(())
    }

    pub(super) fn create_role(&mut self, name: &str) -> Result<()> {
        self.require_system("ROLE ADMIN")?;
        if self.catalog.users.contains_key(name) || !self.catalog.roles.insert(name.to_owned()) {
            fail(388, name)
        } else {
            Ok(())
        }
    }

    pub(super) fn drop_role(&mut self, name: &str) -> Result<()> {
        self.require_system("ROLE ADMIN")?;
        if !self.catalog.roles.remove(name) {
            return fail(389, name);
        }
        self.catalog.grants.remove(name);
        self.revoke_where(|target, role| *target == Target::Role && role == name);
        Ok(())
    }

    pub(super) fn grant(
        &mut self,
        revoke: bool,
        privileges: &[String],
        on: &GrantOn,
        grantees: &[String],
        grantable: bool,
    ) -> Result<()> {
        let privileges: Vec<_> = match on {
            GrantOn::Object(name) if privileges == ["ALL PRIVILEGES"] => {
                privileges_on(self.grant_object(name)?.2).to_vec()
            }
            _ => privileges.iter().map(String::as_str).collect(),
        };
        for privilege in privileges {
            let on = self.grant_target(privilege, on)?;
            for grantee in grantees {
                if !self.catalog.roles.contains(grantee) {
                    self.existing_user(grantee)?;
                }
                let grants = Arc::make_mut(self.catalog.grants.entry(grantee.clone()).or_default());
                grants.retain(|grant| grant.on != on || grant.privilege != privilege);
                grants.extend((!revoke).then(|| Grant { privilege: privilege.to_owned(), on: on.clone(), grantable }));
            }
        }
        Ok(())
    }

    /// A grant on a synonym is one on its target.
    fn grant_object(&self, name: &Name) -> Result<(Key, &Header, &'static str)> {
        let key =
            self.catalog.synonym(name, self.schema).map_or_else(|| self.key(name), |found| found.1.target.clone());
        let (header, kind) = self.catalog.object(&key).ok_or_else(|| Error::new(397, &key.1))?;
        Ok((key, header, kind))
    }

    /// Checks that the privilege exists, and that the user may pass it on.
    fn grant_target(&self, privilege: &str, on: &GrantOn) -> Result<Target> {
        let passes = |grant: &Grant| grant.grantable && grant.privilege == privilege;
        let (target, may) = match on {
            GrantOn::System if self.catalog.roles.contains(privilege) => {
                (Target::Role, self.catalog.has_system(self.user, "ROLE ADMIN"))
            }
            GrantOn::System if SYSTEM_PRIVILEGES.contains(&privilege) => (
                Target::System,
                self.user == SYSTEM || self.catalog.grants_of(self.user).iter().any(|(_, grant)| passes(grant)),
            ),
            GrantOn::System => return fail(389, privilege),
            GrantOn::Schema(name) if OBJECT_PRIVILEGES.contains(&privilege) => {
                self.catalog.schema(name)?;
                (Target::Schema(name.clone()), self.catalog.holds(self.user, name, None, passes))
            }
            GrantOn::Object(name) if privileges_on(self.grant_object(name)?.2).contains(&privilege) => {
                let (key, header, _) = self.grant_object(name)?;
                (Target::Object(header.oid), self.catalog.holds(self.user, &key.0, Some(header), passes))
            }
            _ => {
                return fail(7, format!("the privilege {privilege} on this kind of object"));
            }
        };
        allowed(may).map(|()| target)
    }
}

//! The VM's resource type for handles. Rustler would look its own up in a hash map at each use.

use std::panic::catch_unwind;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use rustler::sys::{
    ErlNifEnv, ErlNifResourceFlags, ErlNifResourceType, ErlNifTerm, c_void, enif_alloc_resource,
    enif_get_resource, enif_make_resource, enif_open_resource_type, enif_release_resource,
};
use rustler::{Env, Term};

use crate::handle::Handle;

/// The VM aligns a resource to this.
const _: () = assert!(align_of::<Handle>() <= 8);

static TYPE: AtomicPtr<ErlNifResourceType> = AtomicPtr::new(null_mut());

/// Returns whether the VM took the type.
pub fn load(env: Env) -> bool {
    let (name, create) = (c"tenrec_handle".as_ptr(), ErlNifResourceFlags::ERL_NIF_RT_CREATE);
    // SAFETY: the name is a C string, and the VM checks that the library is being loaded.
    let opened = unsafe {
        enif_open_resource_type(env.as_c_arg(), null(), name, Some(destroy), create, null_mut())
    };
    TYPE.store(opened.cast_mut(), Relaxed);
    !opened.is_null()
}

unsafe extern "C" fn destroy(_: *mut ErlNifEnv, resource: *mut c_void) {
    // SAFETY: `wrap` put a handle there, and the VM calls this once, when no term refers to it.
    _ = catch_unwind(|| unsafe { resource.cast::<Handle>().drop_in_place() });
}

/// A reference that owns the handle.
#[inline(always)]
pub fn wrap(env: Env, handle: Handle) -> Term {
    // SAFETY: the resource has room for a handle, and the term keeps it once it is released here.
    unsafe {
        let resource = enif_alloc_resource(TYPE.load(Relaxed), size_of::<Handle>());
        resource.cast::<Handle>().write(handle);
        let term = enif_make_resource(env.as_c_arg(), resource);
        enif_release_resource(resource);
        Term::new(env, term)
    }
}

/// # Safety
/// The term is of the environment.
#[inline(always)]
pub unsafe fn unwrap<'a>(env: Env<'a>, term: ErlNifTerm) -> Option<&'a Handle> {
    let mut resource = null();
    // SAFETY: a resource of this type holds a handle, which lives as long as the term does.
    unsafe {
        let is_handle = enif_get_resource(env.as_c_arg(), term, TYPE.load(Relaxed), &mut resource);
        (is_handle != 0).then(|| &*resource.cast())
    }
}
